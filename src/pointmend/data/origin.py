"""The description of the training data that a checkpoint stores."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pointmend.utils.serialization import find_unserializable

# DataModule arguments that control how samples are loaded, and not which data they come from.
LOADER_ARGUMENTS = (
    "batch_size",
    "input_points",
    "target_points",
    "all_views",
    "num_workers",
    "global_batch_size",
    "seed",
    "test_seed",
    "edges",
    "augment",
    "corruption",
    "replay_repeats",
    "replay_capacity",
)
# Prefixes of the config keys that change the scans of a split, and not its shapes.
SCAN_KEYS = ("data.difficulty", "data.occlusion.", "data.corruption.")


class Origin(TypedDict):
    """A dataset and its settings, from which a checkpoint can be evaluated on the same data.

    Attributes:
        name: The value of ``data=``.
        settings: Values by their dotted config keys under ``data``.
        paths: Empty, except in the checkpoints of earlier releases.
        path_keys: The keys that were omitted from ``settings`` because they hold paths.
    """

    name: str
    settings: dict[str, Any]
    paths: dict[str, str]
    path_keys: NotRequired[list[str]]


def _contains_path(value: Any) -> bool:
    """Return whether a serialized value contains a ``Path``, or an absolute path as a string."""
    match value:
        case {"__path__": _}:
            return True
        case dict():
            return any(map(_contains_path, value.values()))
        case list():
            return any(map(_contains_path, value))
    return isinstance(value, str) and (Path(value).is_absolute() or value.startswith("~"))


def describe_origin(name: str, arguments: dict[str, Any]) -> Origin:
    """Describe a dataset without any file system path.

    Args:
        name: The value of ``data=``.
        arguments: The DataModule's serialized constructor arguments.

    Returns:
        The description, without loader arguments and values that could not be serialized.
    """
    settings: dict[str, Any] = {}
    path_keys = []
    for key, value in arguments.items():
        if key in LOADER_ARGUMENTS or any(find_unserializable(value)):
            continue
        if _contains_path(value) or (isinstance(value, str) and value and "root" in key):
            path_keys.append(key)
            continue
        match value:
            case {"__object__": _, "arguments": object_arguments}:
                settings |= {f"{key}.{part}": item for part, item in object_arguments.items()}
            case {"__tuple__": items}:
                settings[key] = items
            case None if key == "occlusion":
                pass  # the config has only occlusion.ratio and occlusion.radius, null by default
            case _:
                settings[key] = value
    return Origin(name=name, settings=settings, paths={}, path_keys=path_keys)
