"""The git commit of the user's code."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from pointmend.utils.serialization import is_built_in

_GIT_TIMEOUT = 30.0  # seconds


def _run_git(directory: Path, *arguments: str) -> str | None:
    """Return the output of a git command, or None if git is missing or fails."""
    # Concurrent jobs must not take the lock on the user's index.
    command = ["git", "--no-optional-locks", "-C", str(directory), *arguments]
    try:
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=_GIT_TIMEOUT)
    except (OSError, subprocess.SubprocessError):
        return None
    return output.decode(errors="replace")


def read_git_state(directory: Path) -> dict[str, Any] | None:
    """Describe the repository that contains a directory.

    Args:
        directory: Any directory.

    Returns:
        ``commit``, the repository's ``directory``, and ``dirty``, which is true if a tracked file
        has changed or a Python file is untracked. None without git, a repository or a commit.
    """
    output = _run_git(directory, "rev-parse", "--show-toplevel", "HEAD")
    if output is None:
        return None
    root, _, commit = output.rstrip().rpartition("\n")
    changes = _run_git(directory, "status", "--porcelain", "--untracked-files=no")
    # Other untracked files include the run directories.
    untracked = _run_git(directory, "ls-files", "--others", "--exclude-standard", ":/*.py")
    return {"commit": commit, "dirty": changes != "" or untracked != "", "directory": root}


def _list_code_directories(network: object) -> Iterator[Path]:
    """Yield the directories of the user's network class, of ``--config-dir`` and of the command."""
    source_path = getattr(sys.modules.get(type(network).__module__), "__file__", None)
    if source_path and not is_built_in(type(network)):
        yield Path(source_path).parent
    if HydraConfig.initialized():
        sources = HydraConfig.get().runtime.config_sources
        yield from (Path(source.path) for source in sources if source.provider == "command-line")
    yield Path.cwd()


def find_git_state(network: object) -> dict[str, Any] | None:
    """Describe the repository of the user's code.

    Args:
        network: The network or other method of the run.

    Returns:
        The result of ``read_git_state`` for the first of these that is in a repository: the source
        of the network's class unless it is built in, ``--config-dir``, and the working directory.
    """
    return next(filter(None, map(read_git_state, _list_code_directories(network))), None)
