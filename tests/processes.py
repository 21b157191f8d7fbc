"""Python child processes that skip the ten seconds of importing torch and Lightning."""

import multiprocessing
import os
import runpy
import sys
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

# The fork server imports these once and runs nothing else, so each child starts in a clean state.
PRELOADED_MODULES = [
    "pointmend.cli.main",
    "pointmend.experiments.launch.jobs",
    "pointmend.experiments.train",
    "pointmend.ops.backends.numba.operators",
    "pytest",
    "torch._dynamo",
]
# For tests of pickled workers: like spawn, forkserver inherits nothing from the test's process.
START_METHOD = "spawn" if sys.platform == "win32" else "forkserver"
multiprocessing.set_forkserver_preload(PRELOADED_MODULES)


def _run_rank(environment, *arguments):
    """Run a rank with the test's environment, which a child of the fork server does not inherit."""
    from pointmend.experiments.launch import ranks

    os.environ.clear()
    os.environ.update(environment)
    ranks._run_rank(*arguments)


def start_ranks_from_fork_server(monkeypatch):
    """Let the ranks of a command skip their imports. They get the current environment."""
    module_name = "pointmend.experiments.launch.ranks"
    monkeypatch.setattr(f"{module_name}._RANK_START_METHOD", START_METHOD)
    monkeypatch.setattr(f"{module_name}._run_rank", partial(_run_rank, dict(os.environ)))


def _run_main(arguments, working_directory, environment, output_directory):
    """Act as the Python interpreter with ``arguments``, in the child process."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(output_directory, name), os.O_WRONLY), descriptor)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, working_directory)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def run_python(*arguments, cwd=".", env=None, timeout=600):
    """Run ``python -m MODULE``, ``python -c CODE`` or ``python SCRIPT``, and capture its text.

    Use ``subprocess`` instead to test what is imported, or a variable that is read at import.
    """
    arguments = [str(argument) for argument in arguments]
    environment = dict(os.environ if env is None else env)
    with TemporaryDirectory() as output_directory:
        outputs = [Path(output_directory, name) for name in ("stdout", "stderr")]
        for path in outputs:
            path.touch()
        process = multiprocessing.get_context(START_METHOD).Process(
            target=_run_main,
            args=(arguments, str(Path(cwd).resolve()), environment, output_directory),
        )
        process.start()
        try:
            process.join(timeout)
            assert not process.is_alive(), f"{arguments} exceeded the timeout of {timeout} s"
        finally:
            process.kill()
            process.join()
        stdout, stderr = (path.read_text() for path in outputs)
        return CompletedProcess(arguments, process.exitcode, stdout, stderr)
