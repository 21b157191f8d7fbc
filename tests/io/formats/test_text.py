"""Reading and writing text tables."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointmend import io
from pointmend.errors import InputError
from pointmend.io.formats.text import reader, rows
from pointmend.structures import PointCloud
from tests.io.formats.tables import ID_XYZ, IDS, LABEL_XYZ, POINTS, TABLES, XYZ, format_rows

NAME_XYZ = format_rows("tree,{x},{y},{z}")


def read_csv(directory, text, columns=None):
    """Read ``text`` as a.csv, and check that ``read_points`` agrees with ``read_cloud``."""
    path = directory / "a.csv"
    path.write_text(text, encoding="utf-8")
    cloud = io.read_cloud(path, columns)
    assert np.array_equal(io.read_points(path, columns), cloud.points)
    assert all(len(values) == len(cloud) for values in cloud.attributes.values())
    return cloud


@pytest.mark.parametrize("name", TABLES)
def test_read_table_in_any_dialect_returns_points_with_either_parser(tmp_path, monkeypatch, name):
    def reject_rows(*_):
        raise ValueError("irregular")

    cloud = read_csv(tmp_path, TABLES[name])
    assert np.array_equal(cloud.points, POINTS)

    monkeypatch.setattr(reader, "read_numeric_table", lambda *_: None)
    monkeypatch.setattr(rows, "parse_regular_rows", reject_rows)
    np.testing.assert_equal(vars(read_csv(tmp_path, TABLES[name])), vars(cloud))


@pytest.mark.parametrize("name", ["counter and code", "statistics", "R csv2", "subtotal", "psql"])
def test_read_table_is_independent_of_block_size(tmp_path, monkeypatch, name):
    expected = read_csv(tmp_path, TABLES[name])
    monkeypatch.setattr(rows, "LINES_PER_BLOCK", 4)
    np.testing.assert_equal(vars(read_csv(tmp_path, TABLES[name])), vars(expected))


@pytest.mark.parametrize(
    ("text", "cause", "columns"),
    [
        (LABEL_XYZ, "column 1 may be a coordinate, or an id", "2,3,4"),
        (format_rows("{k} {k} {x} {y} {z}"), "column 1 may be", (3, 4, 5)),
        (format_rows("170000000{j}.25 {x} {y} {z}"), "or a time", "2 3 4"),
        ("foo,bar,baz,qux\n" + format_rows("{w},{x},{y},{z}"), "does not name", "bar,BAZ,4"),
        ("heat a b c\n" + format_rows("{w} {x} {y} {z}"), "does not name", "a,b,c"),
        ("a,b,c,heat\n" + format_rows("{x},{y},{z},{w}"), "does not name", "a,b,c"),
        ("x,y,grade\n" + XYZ, "no height", "x,y,grade"),
        ("North East Top\n" + format_rows("{y} {x} {z}"), "no height", "east,north,top"),
        ("range,azimuth,elevation\n" + XYZ, "does not name", "1,2,3"),
        ("x (m),y (m),z (ft)\n" + XYZ, "differ in their units", "x,y,z"),
        ("Point ID X Y Z\n" + LABEL_XYZ.replace(",", " "), "5 names", "2,3,4"),
        ("lon,lat,h\n" + XYZ, "beyond 360 and 90", "lon,lat,h"),
        (
            "old_x,old_y,old_z,new_x,new_y,new_z\n" + format_rows("{w},{w},{w},{x},{y},{z}"),
            "several sets",
            ["new_x", "new_y", "new_z"],
        ),
    ],
)
def test_read_table_with_ambiguous_columns_requires_selection(tmp_path, text, cause, columns):
    with pytest.raises(InputError, match=f"a.csv: .*{cause}.*--columns"):
        read_csv(tmp_path, text)
    assert np.array_equal(read_csv(tmp_path, text, columns).points, POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_rows("{x},{y},{z},{i}", decimal_comma=True), "decimal commas"),
        (format_rows("{i},{x},{y},{z}", decimal_comma=True), "decimal commas"),
        ("x,y,z\n" + format_rows("{x},{y},{z}", decimal_comma=True), "decimal commas"),
        (format_rows("{X},{Y},{Z}"), "--columns"),
        (format_rows("{i},{x},{y},"), "counts the rows"),
        ("P0,,2.5,3.5\n" + format_rows("P{i},{x},{y},{z}"), "line 1 needs three numbers"),
        ("1,oops,3\n" + format_rows("{k},{j},{i}"), "line 1 needs three numbers"),
        ("x,y,z\n" + format_rows("{X},{Y},{Z}"), "--columns"),
        (format_rows("{x}m {y}m {z}m 10 20 30"), "which is not a number"),
        (ID_XYZ.replace("\n4,", "\n4,7,"), "line 4 has 5 cells"),
        (format_rows("P{i} {x} {y} {z} {w}").replace("P4 ", ""), "line 4 has 4 cells"),
        (f"x,y,z\n{XYZ}y,x,z\n{XYZ}", "line 11 needs three numbers"),
        (f"name,x,y,z\n{NAME_XYZ}tree,1200.5", "line 11 needs three numbers"),
        (f"name,x,y,z\n{NAME_XYZ}tree,12", "line 11 needs three numbers"),
        ("name,x,y,z\ntree,1.5,oops,2.5\n" + ID_XYZ, "line 2 needs three numbers"),
    ],
)
def test_read_table_with_invalid_or_ambiguous_rows_names_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_csv(tmp_path, text)


@pytest.mark.parametrize("row", [",0.2,0.3,1", "0.1,,0.3,1", "0.1,0.2,,1"])
def test_read_table_with_empty_coordinate_in_first_row_raises(tmp_path, row):
    (tmp_path / "a.csv").write_text(f"x,y,z,measured\n{row}\n0.4,0.5,0.6,0\n")
    with pytest.raises(InputError, match="line 2 needs three numbers"):
        io.read_points(tmp_path / "a.csv")


@pytest.mark.parametrize("columns", ["1,2", "1,1,2", "1,2,9", "0,1,2", "x,y,w", "x,1,z"])
def test_read_table_with_invalid_selection_names_option(tmp_path, columns):
    with pytest.raises(InputError, match="--columns"):
        read_csv(tmp_path, "x,y,z\n" + XYZ, columns)


@pytest.mark.parametrize("preamble", ["{}\n", "# {}\n", "My first scan\n{}\nK m m m\n"])
def test_read_table_with_selected_names_distinguishes_header_from_title(tmp_path, preamble):
    text = preamble.format("heat across along top") + format_rows("{w} {x} {y} {z}")
    cloud = read_csv(tmp_path, text, "across,along,4")
    assert np.array_equal(cloud.points, POINTS)
    assert list(cloud.attributes) == ["heat"]


@pytest.mark.parametrize(
    ("header", "up", "degrees"),
    [
        ("x,y,z", None, False),
        ("x,y,depth", None, False),
        ("E,N,H", "z", False),
        ("Easting,Northing,Depth", "-z", False),
        ("Longitude,Latitude,Ellipsoidal height (m)", "z", True),
        ("x (deg),y (deg),z (m)", "z", True),
    ],
)
def test_read_table_derives_up_axis_and_degrees_from_names(tmp_path, header, up, degrees):
    cloud = read_csv(tmp_path, f"{header}\n9.1,48.5,310\n9.2,48.6,311\n")
    assert (cloud.up, cloud.degrees) == (up, degrees)


def test_read_table_with_slender_cloud_does_not_infer_degrees(tmp_path):
    np.savetxt(tmp_path / "a.xyz", np.random.default_rng(0).random((50, 3)) * (1e-3, 1e-3, 3))
    assert not io.read_cloud(tmp_path / "a.xyz").degrees


def test_read_table_with_integer_grid_keeps_first_column_as_x(tmp_path):
    cloud = read_csv(tmp_path, format_rows("{k} {j} {z} 255 0 {i}"))
    assert np.array_equal(cloud.points, np.c_[IDS, range(9), POINTS[:, 2]])
    assert cloud.attributes["color"][0].tolist() == [255, 0, 1]


def test_read_table_preserves_names_and_types_of_other_columns(tmp_path):
    header = "Name,X,Y,Z,R,G,B,time (ns),ok,grade\n"
    text = header + format_rows("P{k},{x},{y},{z},{i},2,3,170000000000000000{i},True,{w}")
    attributes = read_csv(tmp_path, text.replace(",0.412", ",")).attributes
    assert list(attributes) == ["Name", "color", "time (ns)", "ok", "grade"]
    assert attributes["Name"][1] == "P17"
    assert attributes["color"].dtype == np.uint8
    assert attributes["time (ns)"][2] == 1700000000000000003
    assert attributes["ok"].dtype == bool
    np.testing.assert_array_equal(attributes["grade"][:2], [np.nan, 0.017])


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{i} 20 30", ["color"]),
        ("{w} 0.2 0.3", ["color"]),
        ("0.6 0 0.8", ["normal"]),
        ("0.6 0 0.8 {i} 20 30", ["normal", "color"]),
        ("-{k} {i} 20 30", ["column_4", "color"]),
        ("{i} 20 30 255", ["color", "column_7"]),
    ],
)
def test_read_table_without_header_recognizes_colors_and_normals(tmp_path, pattern, names):
    cloud = read_csv(tmp_path, format_rows("{x} {y} {z} " + pattern))
    assert list(cloud.attributes) == names
    assert io.write_cloud(tmp_path / "b.xyz", cloud) == []
    assert np.array_equal(np.loadtxt(tmp_path / "b.xyz"), np.loadtxt(tmp_path / "a.csv"))


@pytest.mark.filterwarnings("ignore")
def test_read_table_with_late_fraction_among_integers_keeps_it(tmp_path):
    cloud = read_csv(tmp_path, "x,y,z,heat\n" + "0.5,1.5,2.5,7\n" * 1500 + "0.5,1.5,2.5,7.25\n")
    assert cloud.attributes["heat"][-2:].tolist() == [7, 7.25]


@pytest.mark.parametrize("suffix", [".csv", ".asc"])
@given(st.text(' ,;"=+-@#|é\tab', max_size=6))
def test_write_table_escapes_separators_and_formulas(tmp_path, suffix, text):
    path = tmp_path / f"a{suffix}"
    names = np.array([f"{text}q{index}".strip() for index in range(9)])
    io.write_cloud(path, PointCloud(POINTS, {"=name": names}))
    assert np.array_equal(io.read_cloud(path).attributes["=name"], names)
    if suffix == ".csv":
        with path.open(encoding="utf-8", newline="") as lines:
            assert not any(row[3][0] in "=+-@" for row in csv.reader(lines))


@pytest.mark.parametrize(
    "points", [[[0, 1, 2], [0.5, 1.5, 2.5]], [[index, 0.5, 1.5] for index in range(9)]]
)
def test_write_xyz_with_points_that_resemble_header_or_counter_round_trips(tmp_path, points):
    points = np.array(points, np.float32)
    io.write_points(tmp_path / "a.xyz", points)
    assert np.array_equal(io.read_points(tmp_path / "a.xyz"), points)
