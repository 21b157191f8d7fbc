"""Labeling the rows of a report: with their names, or the config values in which they differ."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath
from typing import Any, NamedTuple

from pointmend.report.grids import Grid, list_selector_keys, matches_selector

UNCHANGED_VARIANTS = ("published", "baseline")
DATA_PATH_KEYS = ("data.root", "data.index", "data.reference_root")
_PATH_KEYS = ("ckpt", "init", "predictions", "kitti_root", *DATA_PATH_KEYS)
_GENERIC_PATH_SUFFIXES = ("best.ckpt", "checkpoints", "predictions")
_SCORING_KEYS = ("points", "target_points", "stage")
_MAX_DISAMBIGUATING_KEYS = 4

TextConfig = dict[str, str]  # config values as strings, by dotted key


class Experiment(NamedTuple):
    """What the runs of one row have in common. They differ only in their seeds.

    Attributes:
        config: Every config value that affects the result.
        explicit_config: The selected config groups and the overrides.
        name_key: The key whose value names the method, such as ``ckpt`` or ``predictions``. None
            if the training run is known.
    """

    config: TextConfig
    explicit_config: TextConfig
    name_key: str | None = None


class Label(NamedTuple):
    """The displayed name of a row.

    Attributes:
        parts: Names, and ``key=value`` items.
        separator: Joins them.
    """

    parts: tuple[str, ...]
    separator: str = " "

    @property
    def text(self) -> str:
        """The whole label."""
        return self.separator.join(self.parts)


def _strip_generic_suffixes(path: str) -> tuple[str, ...]:
    """Split a path into parts, without trailing parts that every run has."""
    parts = PurePath(path).parts
    while len(parts) > 1 and parts[-1] in _GENERIC_PATH_SUFFIXES:
        parts = parts[:-1]
    return parts


def _abbreviate_paths(paths: set[str]) -> dict[str, str]:
    """Map each path to the fewest trailing parts that distinguish all of them."""
    parts_by_path = {path: _strip_generic_suffixes(path) for path in paths}
    for part_count in range(1, max(map(len, parts_by_path.values())) + 1):
        tails = {path: parts[-part_count:] for path, parts in parts_by_path.items()}
        if len(set(tails.values())) == len(paths):
            return {path: "/".join(tail) for path, tail in tails.items()}
    return {path: path for path in paths}


def _abbreviate_config_paths(configs: list[TextConfig]) -> list[TextConfig]:
    """Return copies of ``configs`` in which the paths under each key are abbreviated."""
    abbreviated = [dict(config) for config in configs]
    for key in _PATH_KEYS:
        configs_with_key = [config for config in abbreviated if key in config]
        if configs_with_key:
            abbreviations = _abbreviate_paths({config[key] for config in configs_with_key})
            for config in configs_with_key:
                config[key] = abbreviations[config[key]]
    return abbreviated


def _find_varying_keys(configs: list[TextConfig]) -> list[str]:
    """List the keys whose values are not the same in all ``configs``."""
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if len({config.get(key) for config in configs}) > 1]


def _select_items(config: TextConfig, keys: list[str]) -> TextConfig:
    """Select those of ``keys`` that ``config`` has, in their order."""
    return {key: config[key] for key in keys if key in config}


def format_items(items: TextConfig) -> str:
    """Format config values as space-separated ``key=value``, and ``name`` as its value."""
    return " ".join(value if key == "name" else f"{key}={value}" for key, value in items.items())


def _choose_training_keys(experiments: list[Experiment], configs: list[TextConfig]) -> list[str]:
    """Choose the keys that label the experiments whose training run is known."""
    training_configs = [
        config
        for config, experiment in zip(configs, experiments, strict=True)
        if not experiment.name_key
    ]
    keys = ["model"] if len(training_configs) < len(configs) else []
    keys += _find_varying_keys(training_configs)
    keys += [key for key in _find_varying_keys(configs) if key in _SCORING_KEYS]
    if all(config.get("experiment") == config.get("model") for config in training_configs):
        keys = [key for key in keys if key != "experiment"]  # it would repeat the model's name
    return keys


def _find_duplicates(texts: list[str]) -> list[list[int]]:
    """List the indices of each text that occurs more than once."""
    indices_by_text = defaultdict(list)
    for index, text in enumerate(texts):
        indices_by_text[text].append(index)
    return [indices for indices in indices_by_text.values() if len(indices) > 1]


def find_distinguishing_items(experiments: list[Experiment]) -> list[TextConfig]:
    """Select the config values that distinguish each experiment from the others.

    Args:
        experiments: One for each row of the report.

    Returns:
        For each, the explicit values that vary, or other values where those are all equal.
    """
    configs = _abbreviate_config_paths([experiment.explicit_config for experiment in experiments])
    training_keys = _choose_training_keys(experiments, configs)
    varying_keys = _find_varying_keys(configs)
    all_items = []
    for experiment, config in zip(experiments, configs, strict=True):
        keys = [experiment.name_key, *varying_keys] if experiment.name_key else training_keys
        all_items.append(_select_items(config, ["name", *keys]))
    for indices in _find_duplicates(list(map(format_items, all_items))):
        full_configs = _abbreviate_config_paths([experiments[index].config for index in indices])
        keys = _find_varying_keys(full_configs)
        for index, config in zip(indices, full_configs, strict=True):
            items = list(_select_items(config, keys).items())
            all_items[index].update(items[:_MAX_DISAMBIGUATING_KEYS])
    return [
        items or {"model": config.get("model", "default")}
        for items, config in zip(all_items, configs, strict=True)
    ]


def find_grid_names(grid: Grid, config: dict[str, Any]) -> dict[str, str]:
    """Return the names that a grid gives to the row of a config, each with its selector."""
    return {
        name: selector
        for name, selectors in grid.row_names.items()
        for selector in selectors
        if matches_selector(selector, config)
    }


def make_labels(
    all_items: list[TextConfig], configs: list[dict[str, Any]], grids: list[Grid]
) -> list[Label]:
    """Label each row with its ``name``, its grid's names, and the items that those do not cover.

    Args:
        all_items: The result of ``find_distinguishing_items``.
        configs: The full config of each row.
        grids: The grid of each row.

    Returns:
        One label for each, such as ``"SFA-RFA, no refinement"`` or ``"model=pcn optim.lr=0.01"``.
    """

    def make_label(index: int, required_keys: Collection[str] = ()) -> Label:
        items = all_items[index]
        headings = grids[index].headings
        grid_names = find_grid_names(grids[index], configs[index])
        named_keys = [key for text in grid_names.values() for key in list_selector_keys(text)]
        if items.get("variant") in UNCHANGED_VARIANTS:
            named_keys.append("variant")
        keys = [
            key
            for key in items
            if key != "name"
            and key not in named_keys
            and ("name" not in items or key in required_keys)
        ]
        names = [items["name"], *grid_names] if "name" in items else list(grid_names)
        texts = [
            f"{headings[key]} {items[key]}" if key in headings else f"{key}={items[key]}"
            for key in keys
        ]
        parts = (*names, *texts) or (f"model={configs[index].get('model', 'default')}",)
        return Label(parts, ", " if grid_names or headings.keys() & keys else " ")

    labels = [make_label(index) for index in range(len(all_items))]
    for indices in _find_duplicates([label.text for label in labels]):
        varying_keys = _find_varying_keys([all_items[index] for index in indices])
        for index in indices:
            labels[index] = make_label(index, varying_keys)
    # Two grids can use one name, and one name can select several rows.
    for indices in _find_duplicates([label.text for label in labels]):
        for index in indices:
            labels[index] = Label((*labels[index].parts, format_items(all_items[index])), ", ")
    return labels


def format_common_config(configs: list[TextConfig]) -> str:
    """Format the values that the labels omit because all rows have them.

    Args:
        configs: The explicit config of each row.

    Returns:
        Space-separated ``key=value`` items.
    """
    configs = _abbreviate_config_paths(configs)
    varying_keys = _find_varying_keys(configs)
    common_keys = [key for key in configs[0] if key not in varying_keys]
    return format_items(_select_items(configs[0], common_keys))
