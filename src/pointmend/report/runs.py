"""Finding the runs under a directory, and reading their results."""

import json
import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pointmend import migrations
from pointmend.errors import InputError
from pointmend.evaluation.results import Results, read_results
from pointmend.experiments.config.inheritance import describe_training_run
from pointmend.experiments.runs.directory import read_run_config
from pointmend.experiments.runs.record import read_record
from pointmend.report.samples import SampleScores, read_sample_scores

_logger = logging.getLogger(__name__)
# The config groups whose selected option can appear in a row's label.
_LABELED_GROUPS = ("model", "variant", "experiment", "size", "data", "schedule")
_PROFILE_FILE_NAME = "profile.json"


@dataclass
class Evaluation:
    """The scores of one model on one split.

    Attributes:
        results: The contents of ``metrics.json``.
        samples: The columns of ``per_sample.csv``.
        config: The contents of ``config.yaml``, by dotted key.
        data_fingerprint: Identifies the split's data, if it was recorded.
        directory: The directory of these files.
        record: The contents of ``run.json``.
    """

    results: Results
    samples: SampleScores
    config: dict[str, Any]
    data_fingerprint: str | None
    directory: Path = Path()
    record: dict[str, Any] = field(default_factory=dict)


@dataclass
class Run:
    """One job of ``pointmend train`` or ``pointmend evaluate``.

    Attributes:
        directory: The run directory.
        config: The contents of ``config.yaml``, by dotted key. Empty if the job failed early.
        record: The contents of ``run.json``.
        evaluations: By split, or by the name of the test's subdirectory.
        failure: Why the run is incomplete, or None if it finished.
    """

    directory: Path
    config: dict[str, Any]
    record: dict[str, Any]
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    failure: str | None = None

    @cached_property
    def overrides(self) -> dict[str, str]:
        """The command line overrides by key, without ``+`` prefixes and quotes."""
        overrides = {}
        for override in self.record.get("overrides", ()):
            key, _, value = override.lstrip("+").partition("=")
            overrides[key] = value[1:-1] if value.startswith(("'", '"')) else value
        return overrides

    @property
    def is_evaluation(self) -> bool:
        """Whether this is a job of ``pointmend evaluate``."""
        return "split" in self.config or "ckpt" in self.overrides or "predictions" in self.overrides

    @cached_property
    def training_run(self) -> "Run | None":
        """The run that trained the evaluated checkpoint: as recorded, or else found on disk."""
        checkpoint = self.config.get("ckpt") or self.overrides.get("ckpt")
        description = self.record.get("trained")
        if not description and checkpoint:
            description = describe_training_run(Path(str(checkpoint)))
        if not description:
            return None
        return Run(Path(description["folder"]), description["settings"], description)

    @cached_property
    def explicit_config(self) -> dict[str, str]:
        """The selected config groups and the overrides, including those of ``training_run``."""
        choices = dict(self.record.get("choices", {}))
        choices["model"] = self.record.get("model") or choices.get("model")
        groups = {group: choices[group] for group in _LABELED_GROUPS if choices.get(group)}
        inherited = self.training_run.explicit_config if self.training_run else {}
        return groups | inherited | self.overrides

    @cached_property
    def profile(self) -> dict[str, Any]:
        """The ``profile.json`` of this run, or of the run that trained its checkpoint, if any."""
        paths = [self.directory / _PROFILE_FILE_NAME]
        if self.training_run and self.config.get("ckpt"):
            checkpoint_path = Path(self.record.get("directory", "."), str(self.config["ckpt"]))
            paths.append(checkpoint_path.parent.parent / _PROFILE_FILE_NAME)
        for path in filter(Path.is_file, paths):
            try:
                return dict(json.loads(path.read_bytes()))
            except (TypeError, ValueError):
                _logger.warning("%s: is corrupt; run `pointmend profile` again", path)
        return {}

    @property
    def seed_key(self) -> tuple[object, ...]:
        """What distinguishes the seeds of a row. Evaluating a checkpoint again adds no seed."""
        evaluation_seed = self.config.get("seed") if self.is_evaluation else 0
        if self.is_evaluation and not self.training_run:
            return self.overrides.get("ckpt"), self.overrides.get("predictions"), evaluation_seed
        run = self.training_run or self
        name = run.directory.absolute().name
        return name, run.config.get("seed"), run.config.get("data.seed"), evaluation_seed


def get_headline(convention: dict[str, Any]) -> str:
    """Return the name of a benchmark's primary score, given its entry in ``metrics.json``."""
    return convention.get("headline", "fidelity")


def find_runs(root: Path) -> list[Run]:
    """Read every run under a directory.

    An evaluation of a run's checkpoint, in a subdirectory of that run, is added to that run.

    Args:
        root: The directory to search recursively.

    Returns:
        The runs, including unfinished and failed ones, in the order of each sweep's jobs.

    Raises:
        InputError: If there are none.
    """
    runs: dict[Path, Run] = {}
    for directory in sorted(path.parent for path in root.rglob("run.json")):
        config = read_run_config(directory)
        has_outcome = any((directory / name).exists() for name in ("error.txt", "metrics.json"))
        if not config and not has_outcome:
            continue  # another program's run.json
        try:
            record = read_record(directory)
        except InputError as error:
            runs[directory] = Run(directory, config, {}, failure=str(error))
            continue
        run = runs.get(directory.parent)
        if run is None or not _is_test_of(run, config, directory):
            run = Run(directory, config, record)
            runs[directory] = run
        _add_outcome(run, directory, config, record)
    if not runs:
        raise InputError(f"{root}: holds no runs of pointmend train or evaluate")
    return sorted(runs.values(), key=lambda run: (run.directory.parent, run.record.get("job") or 0))


def _is_test_of(parent: Run, config: dict[str, Any], directory: Path) -> bool:
    """Return whether the job in ``directory`` evaluates the model of the run directly above it."""
    if config.get("ckpt"):
        expected_parts = (directory.absolute().parent.name, "checkpoints", "best.ckpt")
        return Path(str(config["ckpt"])).parts[-3:] == expected_parts
    model = config.get("model._target_")  # a method without weights
    return "split" in config and bool(model) and model == parent.config.get("model._target_")


def _add_outcome(run: Run, directory: Path, config: dict[str, Any], record: dict[str, Any]) -> None:
    """Add the results or the failure in ``directory``, which is the run's or one of its tests'."""
    is_test = directory != run.directory
    if (directory / "metrics.json").exists():
        try:
            evaluation = _read_evaluation(directory, config, record)
        except InputError as error:
            run.failure = str(error)
        else:
            run.evaluations[directory.name if is_test else evaluation.results["split"]] = evaluation
    else:
        run.failure = f"unfinished ({directory.name})" if is_test else "unfinished"
    error_path = directory / "error.txt"
    if error_path.exists():
        run.failure = f"failed: {error_path.read_text(errors='replace').strip()}"


def _read_evaluation(directory: Path, config: dict[str, Any], record: dict[str, Any]) -> Evaluation:
    """Read ``metrics.json`` and ``per_sample.csv``."""
    results = migrations.add_dataset_name(read_results(directory), record)
    results = migrations.add_group_categories(results)
    headline = get_headline(results.get("convention", {}))
    samples = read_sample_scores(directory, headline, results.get("samples"))
    data_fingerprint = record.get("data", {}).get(results["split"])
    return Evaluation(results, samples, config, data_fingerprint, directory, record)
