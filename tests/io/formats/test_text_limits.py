"""Tables with very many columns, very long lines or very long cells."""

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from tests.io.samples import POINTS, format_lines, save_file

ROWS = format_lines(POINTS)
WIDE_HEADER = ",".join(["x", "y", "z", *(f"f{index}" for index in range(19_997))]) + "\n"
INVALID_TABLES = {
    "wide": (WIDE_HEADER + ("1.5," * 19_999 + "2\n") * 4, "has 20,000 columns, above the limit"),
    "only_line": ("1.5 " * 10**6, "line 1 has 4,000,000 characters"),
    "late_line": (ROWS * 60 + "1" * 10**6, "line 1201 has 1,000,000 characters"),
    "long_cell": ("x y z note\n" + "1 2 3 a\n" * 3000 + "1 2 3 " + "a" * 30_000, "cell of 30,000"),
}


@pytest.mark.parametrize("name", INVALID_TABLES)
def test_read_table_beyond_limit_raises_short_message(tmp_path, name):
    text, message = INVALID_TABLES[name]
    with pytest.raises(InputError, match=message) as error:
        io.read_cloud(save_file(tmp_path / "a.txt", text))
    assert len(str(error.value)) < len(str(tmp_path)) + 400


def test_read_table_skips_long_comment_and_keeps_long_number(tmp_path):
    text = "# " + "a " * 10**5 + "\n" + ROWS + "0." + "3" * 30_000 + " 2 3\n"
    points = io.read_cloud(save_file(tmp_path / "a.txt", text)).points
    assert np.array_equal(points, [*POINTS, [1 / 3, 2, 3]])


def test_read_table_with_three_long_lines_transposes_them(tmp_path):
    points = np.tile(POINTS, (400, 1))
    assert np.array_equal(
        io.read_points(save_file(tmp_path / "a.txt", format_lines(points.T))), points
    )
