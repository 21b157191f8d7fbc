"""Grouping the runs that differ only in their seeds into the rows of a report."""

import math
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple

from pointmend import migrations
from pointmend.errors import InputError
from pointmend.experiments.config.keys import OPTIONAL_OUTPUT_KEYS
from pointmend.experiments.runs.directory import RUNTIME_ONLY_KEYS
from pointmend.networks.checkpoint import read_model
from pointmend.report.grids import Grid, parse_number, read_grid
from pointmend.report.labels import (
    DATA_PATH_KEYS,
    Experiment,
    Label,
    TextConfig,
    find_distinguishing_items,
    find_grid_names,
    format_items,
    make_labels,
)
from pointmend.report.runs import Evaluation, Run

_SEED_KEYS = ("seed", "data.seed", "data.test_seed")
# These overrides of an evaluation select its table or its columns, and not its row.
_TABLE_KEYS = (
    "split",
    "data",
    "data.batch_size",
    "data.global_batch_size",
    "model",
    "ablation",
    *OPTIONAL_OUTPUT_KEYS,
)
_NAME_KEYS = ("name", "predictions", "ckpt", "model")  # in order of precedence


class Row(NamedTuple):
    """The runs of one experiment.

    Attributes:
        label: Its displayed name.
        config_label: The config values that distinguish it from the other rows.
        runs: Its seeds, and any separate evaluations of them.
        explicit_config: The selected config groups and the overrides, without seeds.
        config: The config of its training, or else of its first run, with ``explicit_config``.
        grid: How its grid presents it.
        rank: Its position in the order of the jobs, or in the user's. The first is the baseline.
    """

    label: Label
    config_label: str
    runs: list[Run]
    explicit_config: TextConfig
    config: dict[str, Any]
    grid: Grid
    rank: int

    @property
    def profile(self) -> dict[str, Any]:
        """The first ``profile.json`` among its runs, or an empty dict."""
        return next((run.profile for run in self.runs if run.profile), {})

    @property
    def parameter_count(self) -> int | None:
        """The number of parameters of the network, if it was recorded."""
        counts = (run.record["parameters"] for run in self.runs if "parameters" in run.record)
        return next(counts, self.profile.get("parameters"))

    @property
    def training_seconds(self) -> float | None:
        """The mean training time of the finished runs, if there are any."""
        durations = [
            evaluation.results["training_seconds"]
            for run in self.runs
            for evaluation in run.evaluations.values()
            if "training_seconds" in evaluation.results
        ]
        return fmean(durations) if durations else None


class _RowMember(NamedTuple):
    """A run, with the experiment of which it is a seed."""

    experiment: Experiment
    run: Run


def group_rows(runs: list[Run]) -> list[Row]:
    """Group runs by experiment, and label the groups.

    Args:
        runs: The result of ``find_runs``.

    Returns:
        The rows, in the order of their grid's names, or else of their jobs. Those that differ only
        in numbers are in numeric order.
    """
    # A job that failed early has no config. It takes that of a job with the same overrides.
    config_by_overrides = {
        str(_select_experiment_keys(run.explicit_config)): run.config for run in runs if run.config
    }
    config_keys = {key for run in runs for key in run.config}
    groups: dict[tuple[tuple[str, str], ...], list[_RowMember]] = defaultdict(list)
    varying_keys = _find_varying_keys(runs)
    current_names = {_identify_training(run): run.config.get("name") for run in runs}
    for run in runs:
        if run.is_evaluation:
            experiment = _identify_evaluation(run, varying_keys, current_names, config_keys)
        else:
            explicit_config = _select_experiment_keys(run.explicit_config)
            config = run.config or config_by_overrides.get(str(explicit_config), {})
            config = _normalize_stored_config(config, config_keys)
            experiment = _name_experiment(
                Experiment(config or explicit_config, explicit_config),
                (config or explicit_config).get("name"),
            )
        groups[tuple(sorted(experiment.config.items()))].append(_RowMember(experiment, run))
    member_lists = migrations.merge_unreached_epoch_limits(groups, _read_final_training_state)

    # The first run that has a config represents its row.
    experiments = [
        max(members, key=lambda member: bool(member.run.config)).experiment
        for members in member_lists
    ]
    run_lists = [[member.run for member in members] for members in member_lists]
    configs = list(map(_build_row_config, run_lists, experiments))
    grids = list(map(read_grid, run_lists))
    all_items = find_distinguishing_items(experiments)
    rows = [
        Row(
            label=label,
            config_label=format_items(all_items[index]),
            runs=run_lists[index],
            explicit_config=experiments[index].explicit_config,
            config=configs[index],
            grid=grids[index],
            rank=index,
        )
        for index, label in enumerate(make_labels(all_items, configs, grids))
    ]
    return _sort_rows(rows, all_items)


def _build_row_config(runs: list[Run], experiment: Experiment) -> dict[str, Any]:
    """Merge the training config of a row's first run that has one with the row's overrides."""
    run = max(runs, key=lambda run: bool(run.config))
    return run.config | (run.training_run or run).config | experiment.explicit_config


def _sort_rows(rows: list[Row], all_items: list[TextConfig]) -> list[Row]:
    """Sort rows by their grid's names, then by their first jobs, and then by numeric items."""
    all_keys = dict.fromkeys(key for items in all_items for key in items)
    numeric_keys = [
        key
        for key in all_keys
        if all(parse_number(items[key]) is not None for items in all_items if key in items)
    ]
    grid_ranks: dict[tuple[str, ...], int] = {}
    group_ranks: dict[str, int] = {}

    def build_sort_key(row: Row) -> tuple[Any, ...]:
        items = all_items[row.rank]
        names = tuple(row.grid.row_names)
        name_indices = list(map(names.index, find_grid_names(row.grid, row.config)))
        group = format_items({key: items[key] for key in items if key not in numeric_keys})
        numbers = (parse_number(row.config.get(key)) for key in numeric_keys)
        return (
            grid_ranks.setdefault(names, row.rank),
            name_indices or [len(names)],
            group_ranks.setdefault(group, row.rank),
            [-math.inf if number is None else number for number in numbers],
        )

    return sorted(rows, key=build_sort_key)


def _name_experiment(experiment: Experiment, name: object) -> Experiment:
    """Replace the ``name`` of an experiment, which a config file or a later command can set."""
    config, explicit_config = (
        _select_experiment_keys(config | {"name": name})
        for config in (experiment.config, experiment.explicit_config)
    )
    return Experiment(config, explicit_config)


def _identify_training(run: Run) -> tuple[str, str]:
    """Return what a training run has in common with an evaluation's record of it."""
    config = _select_experiment_keys(run.config | {"name": None})
    return run.directory.absolute().name, str(sorted(config.items()))


def _select_experiment_keys(config: dict[str, Any]) -> TextConfig:
    """Drop seeds and runtime-only keys, and null values, which are the same as absent keys."""
    return {
        key: str(value)
        for key, value in config.items()
        if value is not None and key not in _SEED_KEYS and not key.startswith(RUNTIME_ONLY_KEYS)
    }


def _normalize_stored_config(config: dict[str, Any], config_keys: set[str]) -> TextConfig:
    """Select the experiment keys, with those of ``config_keys`` that were added after the run."""
    return _select_experiment_keys(config and migrations.add_missing_keys(config, config_keys))


def _get_dataset_and_split(evaluation: Evaluation) -> tuple[str, str]:
    """Return the names of the data that was scored."""
    return evaluation.results["dataset"], evaluation.results["split"]


def _find_varying_keys(runs: list[Run]) -> dict[tuple[str, str], set[str]]:
    """For each dataset and split, find the data keys, and ``completions``, that differ."""
    evaluations_by_split = defaultdict(list)
    for run in runs:
        for evaluation in run.evaluations.values():
            evaluations_by_split[_get_dataset_and_split(evaluation)].append(evaluation)
    data_keys = {key for run in runs for key in run.overrides if key.startswith("data.")}

    def get_value(evaluation: Evaluation, key: str) -> str | None:
        if key in DATA_PATH_KEYS:  # different paths can hold the same data
            return evaluation.data_fingerprint
        return str(evaluation.config.get(key))

    keys_by_split = {}
    for split, evaluations in evaluations_by_split.items():
        keys = {key for key in data_keys if len({get_value(item, key) for item in evaluations}) > 1}
        # One number of completions only adds columns, whereas scores of two must not be averaged.
        if len({item.results.get("completions") for item in evaluations} - {None}) > 1:
            keys.add("completions")
        keys_by_split[split] = keys
    return keys_by_split


def _identify_evaluation(
    run: Run,
    varying_keys: dict[tuple[str, str], set[str]],
    current_names: dict[tuple[str, str], object],
    config_keys: set[str],
) -> Experiment:
    """Return an evaluation's experiment. For a checkpoint, it extends the one that trained it."""
    splits = map(_get_dataset_and_split, run.evaluations.values())
    data_keys = {key for split in splits for key in varying_keys[split]}
    overrides = {
        key: value
        for key, value in _select_experiment_keys(run.overrides).items()
        if key not in _TABLE_KEYS and not key.startswith("fpd.") and value != "null"
        if key in data_keys or not key.startswith("data.")
    }
    if "completions" in data_keys and "completions" in run.overrides:
        overrides["completions"] = run.overrides["completions"]
    if "name" in overrides:
        overrides.pop("ckpt", None)
        overrides.pop("predictions", None)
    elif run.training_run:
        checkpoint_name = PurePath(overrides.pop("ckpt", "best.ckpt")).name
        if checkpoint_name != "best.ckpt":
            overrides["ckpt"] = checkpoint_name
        config = _normalize_stored_config(run.training_run.config, config_keys)
        explicit_config = _select_experiment_keys(run.training_run.explicit_config)
        name = current_names.get(_identify_training(run.training_run), config.get("name"))
        return _name_experiment(Experiment(config | overrides, explicit_config | overrides), name)
    name_key = next((key for key in _NAME_KEYS if key in overrides), "model")
    if name_key == "model":
        overrides["model"] = run.explicit_config.get("model", "default")
    return Experiment(overrides, overrides, name_key)


def _read_final_training_state(members: list[_RowMember]) -> tuple[int, list[list[float]]] | None:
    """Return the last step and the last learning rates of the first finished run, if any."""
    for _, run in members:
        if not run.failure:
            with suppress(InputError, KeyError):  # no checkpoint, or one without trainer state
                checkpoint = read_model(run.directory / "checkpoints" / "last.ckpt").checkpoint
                rates = [scheduler["_last_lr"] for scheduler in checkpoint["lr_schedulers"]]
                return checkpoint["global_step"], rates
    return None
