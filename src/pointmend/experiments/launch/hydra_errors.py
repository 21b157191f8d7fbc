"""Translating the exceptions of Hydra and OmegaConf into one-line messages."""

import difflib
import re
import traceback
from collections.abc import Sequence
from contextlib import suppress

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from pointmend.errors import InputError
from pointmend.experiments.config.groups import (
    COMMAND_GROUPS,
    list_command_options,
    list_group_options,
)
from pointmend.experiments.config.keys import KEY_HINTS
from pointmend.experiments.config.overrides import flatten_config


def _split_list(argument: str) -> set[str]:
    """Return ``{"key=a", "key=b"}`` for ``"key=[a,b]"``, and any other argument alone in a set."""
    match = re.fullmatch(r"(\w+)=\[(.+)\]", argument)
    return {f"{match[1]}={name.strip()}" for name in match[2].split(",")} if match else {argument}


def _suggest_key(key: str, command: str, arguments: Sequence[str]) -> str:
    """Return a hint for an unknown ``key``, from the keys of the selected built-in options."""
    from pointmend.experiments.config.composition import compose  # it imports torch

    if (command, key) in KEY_HINTS:
        return KEY_HINTS[command, key]
    groups = COMMAND_GROUPS[command]
    built_in_choices = {f"{group}={name}" for group in groups for name in list_group_options(group)}
    choices = [argument for argument in arguments if _split_list(argument) <= built_in_choices]
    known_keys = list(groups)
    with suppress(InputError):
        known_keys += flatten_config(compose(command, choices))
    candidates = [name for name in known_keys if name != key and not name.endswith("._target_")]
    matches = difflib.get_close_matches(key, candidates, 1)
    if matches:
        hint = f"did you mean {matches[0]}?"
    else:
        hint = f"`pointmend {command} --cfg job` lists all."
    return f"{hint} A leading + adds a new one."


def explain_config_error(error: Exception, command: str, arguments: Sequence[str]) -> str:
    """Shorten an error of Hydra or OmegaConf to its cause, and add a suggestion.

    Args:
        error: The exception.
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        arguments: The command-line arguments after ``command``.

    Returns:
        One line.
    """
    text = str(error).strip()
    match = re.search(r"Could not (?:find|load) '(\w+)/(.*)'", text)
    if match and match[1] in COMMAND_GROUPS[command]:
        options = ", ".join(list_command_options(command, match[1]))
        return f"{match[1]}={match[2]} does not exist; choose from {options}"
    match = re.search(r"Could not find 'hydra/\w+/(optuna|submitit)", text)
    if match:
        extra = "slurm" if match[1] == "submitit" else "optuna"
        return f"Hydra's {match[1]} plugin is missing; install pointmend[{extra}]"
    match = re.match(r"Ambiguous value for argument '(.*)'", text)
    if match:
        return f"{match[1]} has several values; add -m to sweep them, or [brackets] for a list"
    match = re.match(r"Could not override '(.*?)'", text)
    if match:
        return f"unknown config key {match[1]}; {_suggest_key(match[1], command, arguments)}"
    return text.replace(":\n", ": ").partition("\n")[0]


def _describe_yaml_file_error(error: BaseException | None) -> str | None:
    """Return the file and the cause, if ``error`` was raised while Hydra read a YAML file."""
    if error is None:
        return None
    # Most of these errors do not name the file, so its name comes from the call that read it.
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    calls = [frame.f_locals for frame in frames if frame.f_code.co_name == "load_config"]
    if not calls or "config_path" not in calls[-1] or not str(error):
        return _describe_yaml_file_error(error.__cause__ or error.__context__)
    mark = getattr(error, "problem_mark", None)
    if mark:
        return f"{mark.name}, line {mark.line + 1}: invalid YAML: {getattr(error, 'problem', '')}"
    cause = str(error).strip().partition("\n")[0]
    return f"{calls[-1]['config_path'].removesuffix('.yaml')}.yaml: {cause}"


def explain_launch_error(error: Exception, command: str, arguments: Sequence[str]) -> str | None:
    """Describe an exception that Hydra raised outside a job, if the user's input caused it.

    Args:
        error: The exception.
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        arguments: The command-line arguments after ``command``.

    Returns:
        One line. None if the cause is not a config file, an override or a missing ``srun``.
    """
    if isinstance(error, RuntimeError) and 'Could not detect "srun"' in str(error):
        return "hardware=slurm: srun is not on PATH; run this on a Slurm cluster"
    if isinstance(error, ValueError) and str(error).startswith("Config group override must be"):
        return "a config group takes the name of an option, or a list; [] selects none"
    message = _describe_yaml_file_error(error)
    if message is None and isinstance(error, HydraException | OmegaConfBaseException):
        return explain_config_error(error, command, arguments)
    return message
