"""Worker processes return the results of a serial ``map``, from any kind of caller."""

import os

import pytest

from pointmend.data import parallel
from tests.data.dataset_files import write_file
from tests.processes import run_python

UNGUARDED_SCRIPT = """
from pointmend.data.parallel import map_in_processes

def square(value):
    return value * value

print("started")
print(list(map_in_processes(square, range(5), "Squaring", worker_count=2)))
"""
requires_fork = pytest.mark.skipif(parallel.START_METHOD != "fork", reason="needs fork")


@requires_fork
@pytest.mark.parametrize(("worker_count", "process_count"), [(0, 1), (1, 1), (2, 3)])
def test_map_in_processes_keeps_order(worker_count, process_count):
    results = parallel.map_in_processes(
        lambda value: (value, os.getpid()), range(7), "", worker_count
    )
    values, process_ids = zip(*results, strict=True)
    assert values == tuple(range(7))
    assert len(set(process_ids)) == process_count


@requires_fork
@pytest.mark.slow
def test_script_without_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    result = run_python(script)
    assert (result.stdout, result.stderr) == ("started\n[0, 1, 4, 9, 16]\n", "")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "1550000 100000"}, 16),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "max 100000"}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        (
            "5:memory:/job\n4:cpu,cpuacct:/host/path",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
    ],
)
def test_count_usable_cores_returns_smallest_of_affinity_and_cgroup_quotas(
    monkeypatch, tmp_path, membership, files, expected
):
    for name, contents in {"membership": membership, **files}.items():
        write_file(tmp_path / name, f"{contents}\n")
    monkeypatch.setattr(parallel, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(parallel, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.count_usable_cores() == expected
