"""Runs tasks in separate processes, so that a CUDA error or a hang affects only one of them."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

STDERR_TAIL_LINES = 30


def run_task(name, command, deadline):
    """Run ``command`` until the ``time.monotonic()`` value ``deadline`` at most.

    Returns:
        The records that it printed as lines of JSON, and then an error record if it failed.
    """
    error = None
    try:
        timeout = max(deadline - time.monotonic(), 0)
        result = subprocess.run(command, capture_output=True, timeout=timeout)
        if result.returncode:
            error = f"exit status {result.returncode}"
    except subprocess.TimeoutExpired as expired:
        result = expired
        error = "timeout"
    stdout_lines = (result.stdout or b"").decode(errors="replace").splitlines()
    records = [json.loads(line) for line in stdout_lines if line.startswith('{"section"')]
    if error:
        stderr = (result.stderr or b"").decode(errors="replace").splitlines()[-STDERR_TAIL_LINES:]
        records.append(
            {"section": "errors", "task": name, "error": error, "stderr": stderr, "passed": False}
        )
    return records


def run_tasks(commands, process_count, deadline):
    """Run ``commands``, a dict by task name, in ``process_count`` processes; return the records."""
    with ThreadPoolExecutor(process_count) as executor:
        results = executor.map(partial(run_task, deadline=deadline), commands, commands.values())
        return [record for records in results for record in records]
