"""The built-in config groups. ``--help`` uses this module, so it imports no library."""

from importlib.resources import files
from pathlib import Path

CONFIG_MODULE = "pointmend.conf"
CONFIG_DIRECTORY = Path(str(files(CONFIG_MODULE)))
# The groups that the help and the error messages of each command list.
COMMAND_GROUPS = {
    "train": (
        "model",
        "size",
        "data",
        "hardware",
        "logger",
        "callbacks",
        "loss",
        "optim",
        "schedule",
        "experiment",
        "ablation",
        "variant",
        "search",
    ),
    "evaluate": ("data", "hardware", "logger", "ablation"),
    "features": ("data", "hardware", "logger"),
}
_EVALUATION_GRID_PREFIX = "robustness_"  # the other options of ablation= train


def list_group_options(group: str) -> list[str]:
    """List the built-in options of a config group.

    Args:
        group: A directory in ``conf/``, such as ``"model"``.

    Returns:
        The sorted names, without those that start with an underscore.
    """
    return sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("[!_]*.yaml"))


def list_command_options(command: str, group: str) -> list[str]:
    """List the built-in options of a config group that apply to a command.

    Args:
        command: A key of ``COMMAND_GROUPS``.
        group: One of its groups.

    Returns:
        The result of ``list_group_options``, without the grids of another command.
    """
    names = list_group_options(group)
    if group != "ablation":
        return names
    is_evaluation = command == "evaluate"
    return [name for name in names if name.startswith(_EVALUATION_GRID_PREFIX) == is_evaluation]
