"""Valid and invalid files of all formats, as users and other programs save them."""

import tracemalloc

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from pointmend.io.formats import records
from tests.io.samples import PLY_LIST, PLY_XYZ, format_lines, save_file

POINTS = np.array([[1.5, -2.25, 3], [4, 5, 6.5], [1.5, -2.25, 3]])
LINES = "1.5 -2.25 3\n4 5 6.5\n1.5 -2.25 3\n"
PCD_HEADER = (
    "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3\nPOINTS 3\nDATA ascii\n"
)
PLY_HEADER = f"ply\nformat ascii 1.0\nelement vertex 3\n{PLY_XYZ}"
PLY_FACES = "element face 1\nproperty list uchar int vertex_indices\n"
HUGE_COUNT = 99_999_999


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("crlf.xyz", LINES.replace("\n", "\r\n")),
        ("bom.xyz", "\ufeff" + LINES),
        ("count.xyz", "3\n" + LINES),
        ("title.xyz", "Scan of 12 May 2026\n\n" + LINES.replace("\n", "\n\n")),
        ("commas.xyz", "X,Y,Z\n" + LINES.replace(" ", ", ") + ",,\n"),
        ("tabs.xyz", LINES.replace(" ", "\t")),
        ("german.xyz", "x;y;z\n" + LINES.replace(" ", ";").replace(".", ",")),
        ("decimal commas.xyz", LINES.replace(".", ",")),
        ("quoted.xyz", '"1.5","-2.25","3"\n"4","5","6.5"\n"1.5","-2.25","3"\n'),
        ("named.xyz", "//id Z [m] y x\n7 3 -2.25 1.5\n8 6.5 5 4\n9 3 -2.25 1.5\n"),
        ("colors.xyz", LINES.replace("\n", " 255 0 0\n") + "# the end\n"),
        ("holes.xyz", "nan nan nan\n" + LINES + "1 inf 2\n"),
        ("pandas.csv", ",x,y,z\n0,1.5,-2.25,3\n1,4,5,6.5\n2,1.5,-2.25,3\n"),
        ("label.txt", "# columns: x y z i\n" + LINES.replace("\n", " 9\n")),
        ("cloudcompare.txt", "//Z,Y,X\n3\n3 -2.25 1.5\n6.5 5 4\n3 -2.25 1.5\n"),
        ("shapenet.pts", LINES),
        ("two scans.pts", "1\n1.5 -2.25 3 7\n2\n4 5 6.5 7\n1.5 -2.25 3 7\n"),
        (
            "unused vertex.obj",
            "mtllib a.mtl\nv 1.5 -2.25 3\nvn 0 0 1\nv 4 5 6.5\nv 1.5 -2.25 3\nf 2 1 2\n",
        ),
        ("modelnet.off", "OFF3 1 0\n" + LINES + "3 2 1 0\n"),
        ("plain.pcd", PCD_HEADER + LINES),
        ("spaced.pcd", (PCD_HEADER + LINES).replace(" ", " \t").replace("\n", " \r\n")),
        ("old.pcd", "# .PCD v.5\nCOLUMNS x y z\nPOINTS 3\nDATA ascii\n" + LINES),
        ("plain.ply", PLY_HEADER + "end_header\n" + LINES),
        ("mesh.ply", PLY_HEADER + "comment é\n" + PLY_FACES + "end_header\n" + LINES + "3 0 1 2\n"),
        (
            "faces first.ply",
            PLY_HEADER.replace("element", PLY_FACES + "element") + "end_header\n3 0 1 2\n" + LINES,
        ),
    ],
)
def test_read_points_with_common_variations_returns_points(tmp_path, name, text):
    assert np.array_equal(io.read_points(save_file(tmp_path / name, text)), POINTS)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xyz", "", "empty"),
        ("a.xyz", "1 2\n3 4\n", "no rows of three numbers"),
        ("a.xyz", "1.5 2.5\n3.5 4.5\n", "line 1 needs three numbers"),
        ("a.xyz", "1.5 oops 3\n" + LINES, "line 1 needs three numbers"),
        ("a.xyz", "x y z\n" + LINES + "7 8", "line 5 needs three numbers"),
        ("a.xyz", "1,5,2,5,3,5\n", "decimal commas"),
        ("a.xyz", "nan nan nan\n", "no finite points"),
        ("a.csv", "x,y,z\n1,2,3\n#DIV/0!,5,6\n", "line 3 needs three numbers"),
        ("a.txt", "1.5\t2.5\t3\n1,234\t5\t6\n", "line 2 needs three numbers"),
        ("a.txt", "Point ID X Y Z\n1 2 3 4\n", "5 names but its rows have 4"),
        ("a.pts", "5\n" + LINES, "declares 5 points, but it has 3"),
        ("a.pts", "99999999999\n" + LINES, "above the limit"),
        ("a.off", "OFF\n99999999999 0 0\n", "above the limit"),
        ("a.off", "OFF\n5 0 0\n" + LINES, ""),
        ("a.obj", "# nothing\n", "no finite points"),
        ("a.stl", "solid a\nfacet normal 0 0 1\nouter loop\nvertex 1 2 3\n", "truncated"),
        ("a.bin", "x" * 20, "truncated"),
        ("a.pcd", PCD_HEADER + LINES[:20], "declares 3 points, but it has 2"),
        ("a.pcd", PCD_HEADER.replace("POINTS 3", "POINTS 99999999999"), "above the limit"),
        ("a.pcd", PCD_HEADER.replace("x y z", "a b c") + LINES, "needs the fields x, y and z"),
        ("a.pcd", PCD_HEADER.replace("F F F", "F F") + LINES, "line is invalid"),
        ("a.pcd", LINES, "not a PCD file"),
        ("a.ply", PLY_HEADER + "end_header\n" + LINES[:20], "declares 3 points, but it has 2"),
        (
            "a.ply",
            PLY_HEADER.replace("vertex 3", "vertex 99999999999") + "end_header\n",
            "above the limit",
        ),
        ("a.ply", LINES, "not a PLY file"),
        ("a.npy", LINES, "magic string"),
        ("a.doc", LINES, "unknown point format"),
    ],
)
def test_read_points_with_invalid_file_names_file_and_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        io.read_points(save_file(tmp_path / name, text))


@pytest.mark.parametrize("suffix", [".pcd", ".ply", ".npy", ".npz", ".h5", ".las", ".laz"])
def test_read_points_with_truncated_binary_file_raises(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    io.write_points(path, POINTS)
    path.write_bytes(path.read_bytes()[:-24])
    with pytest.raises(InputError, match=path.name):
        io.read_points(path)


@pytest.mark.parametrize(
    ("suffix", "original", "replacement"),
    [
        (".npy", b"{'descr'", b"[('desc'"),
        (".npz", b"{'descr'", b"[('desc'"),
        (".h5", b"TREE", b"XXXX"),
    ],
)
def test_read_points_with_corrupt_header_raises(tmp_path, suffix, original, replacement):
    path = tmp_path / f"a{suffix}"
    io.write_points(path, np.tile(POINTS, (200, 1)))  # too large for the checksum to be read first
    path.write_bytes(path.read_bytes().replace(original, replacement))
    with pytest.raises(InputError, match=f"{path.name}: .*corrupt"):
        io.read_points(path)


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_read_points_with_bug_in_reader_does_not_blame_file(tmp_path, monkeypatch, suffix):
    io.write_points(tmp_path / f"a{suffix}", POINTS)
    monkeypatch.setattr(records, "copy_rows", None)
    with pytest.raises(TypeError, match="not callable"):
        io.read_points(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("a.ply", f"ply\nformat {encoding} 1.0\n{elements}end_header\n1 2 3 0\n")
            for encoding in ("ascii", "binary_little_endian")
            for elements in (
                f"element vertex {HUGE_COUNT}\n{PLY_XYZ}",
                f"element vertex {HUGE_COUNT}\n{PLY_XYZ}{PLY_LIST}",
                f"element face {HUGE_COUNT}999\n{PLY_LIST}element vertex 1\n{PLY_XYZ}",
            )
        ),
        *(
            (
                "a.pcd",
                f"FIELDS x y z f\nCOUNT 1 1 1 {width}\nPOINTS {count}\nDATA {encoding}\n1 2 3 4\n",
            )
            for encoding in ("ascii", "binary", "binary_compressed")
            for width, count in ((1, HUGE_COUNT), (HUGE_COUNT, 1))
        ),
        ("a.off", f"OFF\n{HUGE_COUNT} {HUGE_COUNT} 0\n1 2 3\n"),
        ("a.ptx", f"9999\n9999\n0 0 0\n{format_lines([*np.eye(3), *np.eye(4)])}1 2 3 0.5\n"),
    ],
)
def test_read_cloud_with_huge_declared_count_allocates_nothing(tmp_path, name, text):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"declares|truncated|needs 3 numbers"):
            io.read_cloud(save_file(tmp_path / name, text))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20e6


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.ply", "ply|format ascii 1.0|element vertex 1|property float x|end_header"),
        ("a.pcd", "# .PCD v0.7|FIELDS x y z|POINTS 1|DATA ascii"),
        ("a.ptx", "1|1|0 0 0|1 0 0|0 1 0|0 0 1|1 0 0 0|0 1 0 0|0 0 1 0|0 0 0 1"),
    ],
)
def test_read_cloud_with_cr_line_endings_names_them(tmp_path, name, header):
    path = save_file(tmp_path / name, f"{header}|1 2 3|".replace("|", "\r"))
    with pytest.raises(InputError, match=f"{name}: its lines end in a carriage return"):
        io.read_cloud(path)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "a.ply",
            f"ply\nformat ascii 1.0\nelement vertex 1\n{PLY_XYZ}property float t\nend_header\n",
        ),
        ("a.pcd", "# .PCD\nFIELDS x y z t\nPOINTS 1\nDATA ascii\n"),
    ],
)
def test_read_cloud_with_text_declared_as_float32_keeps_every_digit(tmp_path, name, header):
    path = save_file(tmp_path / name, header + "512345,218 5412344,771 310,021 245380,78254\n")
    cloud = io.read_cloud(path)
    assert cloud.points.tolist() == [[512345.218, 5412344.771, 310.021]]
    assert cloud.attributes["t"].tolist() == [245380.78254]


def test_read_cloud_with_files_of_other_projects_is_consistent(real_data_directory):
    with pytest.raises(InputError, match="declares 8 points, but it has 9"):
        io.read_points(real_data_directory / "formats/pdal/bunny_8.pts")
    points = {
        path.name: io.read_cloud(path).points
        for path in real_data_directory.glob("formats/*/*")
        if not path.name.startswith("LICENSE") and path.name != "bunny_8.pts"
    }
    assert np.array_equal(points["1.2-with-color.ptx"].round(2), points["simple.las"].round(2))
    assert len(points["A_B.e57"]) == 6
    assert len(points["complex-transform.ptx"]) == 4
    assert len(points["bun0.pcd"]) == 397
    assert len(points["multibody.stl"]) == 96
    assert np.array_equal(points["simple.las"], points["simple.laz"])
    assert np.array_equal(points["platonic_shelf.ply"], points["platonic_shelf_big_endian.ply"])
    assert np.array_equal(points["diamond.xyz"], points["diamond_color.off"])
