"""GLB files, against the glTF 2.0 specification."""

import json
import struct

import numpy as np
import pytest
import trimesh

from pointmend import io
from pointmend.errors import InputError
from pointmend.structures import Mesh
from pointmend.structures.mesh import MeshMetadata

BOX = Mesh(*(np.array(getattr(trimesh.creation.box((1, 2, 4)), name)) for name in Mesh._fields))
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], "<f4")


def split_glb(path):
    data = path.read_bytes()
    size = int.from_bytes(data[12:16], "little")
    return json.loads(data[20 : 20 + size]), data[28 + size :]


def save_glb(path, document, buffer):
    text = json.dumps(document).encode()
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    chunks += struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
    return path


def build_square_document(mode):
    """Describe SQUARE, interleaved with four bytes of padding."""
    return {
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": mode}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"}],
        "bufferViews": [{"buffer": 0, "byteLength": 64, "byteStride": 16}],
        "buffers": [{"byteLength": 64}],
    }


@pytest.mark.parametrize(("up", "height"), [("x", 1), ("y", 2), ("z", 4), ("-z", 4)])
@pytest.mark.parametrize(("unit", "scale"), [(None, 1), ("mm", 0.001), ("ft", 0.3048)])
def test_write_glb_converts_to_y_up_and_meters(tmp_path, up, height, unit, scale):
    offset = {up[-1]: -10 if up.startswith("-") else 10}
    mesh = BOX.moved(**offset).with_metadata(MeshMetadata(up=up, unit=unit))
    notes = io.write_mesh(tmp_path / "a.glb", mesh)
    body = trimesh.load_mesh(tmp_path / "a.glb")
    assert body.bounds[1, 1] == pytest.approx((10 + height / 2) * scale)
    assert body.volume == pytest.approx(8 * scale**3, rel=1e-5)
    assert bool(notes) == (up != "y" or unit is not None)


def test_write_glb_with_degrees_converts_to_meters(tmp_path):
    mesh = BOX.scaled((1e-5, 1e-5, 1)).moved(9, 60, 100)
    mesh = mesh.with_metadata(MeshMetadata("EPSG:4326", "z", degrees=True))
    assert "coordinate system" in io.write_mesh(tmp_path / "a.glb", mesh)[-1]
    result = io.read_mesh(tmp_path / "a.glb")
    np.testing.assert_allclose(np.ptp(result.vertices, axis=0), (0.558, 4, 2.228), atol=1e-3)
    assert result.volume() == pytest.approx(mesh.volume(), rel=1e-4)


def test_write_glb_stores_linear_colors_that_read_back_exactly(tmp_path):
    colors = np.full((8, 3), (128, 1, 255), np.uint8)
    io.write_mesh(tmp_path / "a.glb", BOX.with_attributes({"color": colors}))
    document, _ = split_glb(tmp_path / "a.glb")
    index = document["meshes"][0]["primitives"][0]["attributes"]["COLOR_0"]
    assert document["accessors"][index]["max"] == pytest.approx([0.21586, 0.000304, 1], abs=1e-5)
    assert np.array_equal(io.read_cloud(tmp_path / "a.glb").colors_as(np.uint8), colors)


@pytest.mark.parametrize(("parent_scale", "scale"), [(1, -1), (-1, 1), (-1, -1)])
def test_read_glb_with_mirrored_node_keeps_outward_winding(tmp_path, parent_scale, scale):
    io.write_mesh(tmp_path / "a.glb", BOX)
    document, buffer = split_glb(tmp_path / "a.glb")
    document["nodes"] = [
        {"children": [1], "scale": [parent_scale, 1, 1], "rotation": [0, 0, 0.5**0.5, 0.5**0.5]},
        {"mesh": 0, "scale": [1, 1, scale], "translation": [0, 5, 0]},
    ]
    mesh = io.read_mesh(save_glb(tmp_path / "a.glb", document, buffer))
    assert mesh.volume() == pytest.approx(8)
    np.testing.assert_allclose(mesh.vertices.mean(0), (-5, 0, 0), atol=1e-9)
    assert (np.einsum("ijk,ik->ij", mesh.appearance.normals, mesh.face_normals()) > 0).all()


@pytest.mark.parametrize(
    ("mode", "expected"), [(5, [[0, 1, 2], [1, 3, 2]]), (6, [[0, 1, 2], [0, 2, 3]]), (1, [])]
)
def test_read_glb_with_strip_fan_or_lines_returns_triangles(tmp_path, mode, expected):
    buffer = np.pad(SQUARE, ((0, 0), (0, 1))).tobytes()
    vertices, faces = io.read_mesh(
        save_glb(tmp_path / "a.glb", build_square_document(mode), buffer)
    )
    assert np.array_equal(vertices, SQUARE)
    assert faces.tolist() == expected


def test_read_glb_with_node_cycle_raises(tmp_path):
    document = build_square_document(4) | {"scenes": [{"nodes": [0]}]}
    document["nodes"][0]["children"] = [0]
    with pytest.raises(InputError, match="its own ancestor"):
        io.read_mesh(save_glb(tmp_path / "a.glb", document, bytes(64)))
