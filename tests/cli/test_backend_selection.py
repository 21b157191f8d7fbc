"""The search backend that ``pointmend complete`` selects."""

import numpy as np
import pytest

from pointmend import io
from pointmend.cli.main import main
from pointmend.inference.files import FileCompleter
from pointmend.ops import dispatch


@pytest.mark.parametrize(
    ("scan_count", "input_count", "output_count", "expected"),
    [
        (2, 50_000, 50_000, "scipy"),
        (9, 100, 100, "numba"),
        (1, 50_001, 100, "numba"),
        (1, 100, 50_001, "numba"),
    ],
)
def test_complete_compiles_only_for_long_jobs(
    tmp_path, monkeypatch, scan_count, input_count, output_count, expected
):
    backends = []

    def record_backend(*_):
        backends.append(dispatch._default_cpu_backend.get())
        return []

    monkeypatch.setattr(FileCompleter, "complete_object", record_backend)
    points = np.random.default_rng(0).random((input_count, 3))
    for index in range(scan_count):
        io.write_points(tmp_path / f"scans/{index}.ply", points)
    arguments = [tmp_path / "scans", "-o", tmp_path / "out", "--object", "--points", output_count]
    assert main(["complete", *map(str, arguments)]) == 0
    assert backends == [expected] * scan_count
