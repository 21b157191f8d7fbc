"""Small clouds and file contents that the tests of several formats share."""

import json
import struct

import numpy as np
from PIL import Image

from pointmend import io

_RNG = np.random.default_rng(0)
POINTS = _RNG.random((20, 3), np.float32) + 1
COLORS = _RNG.integers(0, 256, (20, 3), np.uint8)
QUARTER_ROTATION = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])  # about z
PLY_XYZ = "property float x\nproperty float y\nproperty float z\n"
PLY_LIST = "property list uchar int q\n"
TETRAHEDRON_LINES = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n"


def save_file(path, content):
    """Save bytes, text, an array (as NPY or an image) or JSON, and return the path."""
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, str):
        path.write_bytes(content.encode())
    elif not isinstance(content, np.ndarray):
        path.write_text(json.dumps(content))
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        Image.fromarray(content).save(path)
    return path


def write_and_read(path, cloud):
    """Write a cloud, and return the warnings and the cloud that is read back."""
    warnings = io.write_cloud(path, cloud)
    return warnings, io.read_cloud(path)


def format_lines(rows):
    """Format rows of numbers as lines of text, with every digit."""
    return "".join(" ".join(f"{value:.17g}" for value in row) + "\n" for row in rows)


def encode_ply_mesh(polygons, encoding, faces_first=False):
    """Encode ``POINTS`` and polygons, each with a scalar before its indices and a list after."""
    vertex_header = f"element vertex {len(POINTS)}\n{PLY_XYZ}"
    face_header = (
        f"element face {len(polygons)}\nproperty short flags\n"
        "property list uchar int vertex_indices\nproperty list uchar float texcoord\n"
    )
    face_rows = [[7, len(polygon), *polygon, 2, 0.5, 0.5] for polygon in polygons]
    if encoding == "ascii":
        vertex_data = format_lines(POINTS).encode()
        face_data = format_lines(face_rows).encode()
    else:
        byte_order = ">" if "big" in encoding else "<"
        vertex_data = POINTS.astype(f"{byte_order}f4").tobytes()
        face_data = b"".join(struct.pack(f"{byte_order}hB{row[1]}iB2f", *row) for row in face_rows)
    elements = face_header + vertex_header if faces_first else vertex_header + face_header
    data = face_data + vertex_data if faces_first else vertex_data + face_data
    return f"ply\nformat {encoding} 1.0\n{elements}end_header\n".encode() + data
