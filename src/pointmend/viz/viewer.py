"""An interactive viewer of clouds and meshes, for self-contained HTML pages."""

import base64
import json
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from pointmend.geometry.neighbors import sample_farthest_indices
from pointmend.structures import Mesh

_INT16_MAX = 32767
_MAX_MESH_VERTICES = 12_000
_CLUSTER_CELL_SIZES = 0.012 * 1.5 ** np.arange(20)  # tried in turn, until few vertices remain
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 76rem; padding: 0 1rem }
p { color: #555; max-width: 60rem }
#clouds { display: flex; flex-wrap: wrap; gap: .5rem; margin-top: .7rem }
figure { margin: 0; width: var(--side, 230px); overflow-wrap: anywhere; font-size: 13px }
canvas { width: 100%; background: #f3f4f6; cursor: grab; touch-action: none }
"""


def encode_cloud(
    label: str,
    cloud: np.ndarray,
    note: str = "",
    max_points: int = 2048,
    measured_count: int = 0,
    **color_layers: np.ndarray | None,
) -> dict[str, Any]:
    """Subsample a cloud and encode it for the viewer.

    Args:
        label: The first line of its caption.
        cloud: ``(N, 3)``, with y up. Coordinates from -1 to 1 are quantized to 16 bits.
        note: The second line of its caption.
        max_points: Larger clouds are subsampled to this many points.
        measured_count: This many leading points get the color of a scan.
        color_layers: ``colors`` and ``uncertainty``, which the reader can switch to, and
            ``objects``, which replaces the default colors. Each is RGB in uint8, ``(N, 3)``.

    Returns:
        A dictionary that can be serialized as JSON.
    """
    indices = sample_farthest_indices(cloud, max_points)
    encoded = {
        "label": label,
        "note": note,
        "points": _encode_array((cloud[indices].clip(-1, 1) * _INT16_MAX).astype("<i2")),
        "measured": int((indices < measured_count).sum()),
    }
    for name, colors in color_layers.items():
        if colors is not None:
            encoded[name] = _encode_array(colors[indices])
    return encoded


def encode_mesh(label: str, mesh: Mesh, **color_layers: np.ndarray | None) -> dict[str, Any]:
    """Simplify a mesh by vertex clustering, and encode it for the viewer.

    Args:
        label: Its caption.
        mesh: A mesh about one unit across, with y up.
        color_layers: Vertex colors, as for ``encode_cloud``.

    Returns:
        A dictionary that can be serialized as JSON.
    """
    representatives, cluster_ids = _cluster_vertices(mesh)
    faces = cluster_ids[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]  # drops degenerate triangles
    sums = np.stack([np.bincount(cluster_ids, column) for column in mesh.vertices.T], 1)
    vertices = sums / np.bincount(cluster_ids)[:, None]
    color_layers = {
        name: colors[representatives] for name, colors in color_layers.items() if colors is not None
    }
    encoded = encode_cloud(label, vertices, "", len(vertices), 0, **color_layers)
    return encoded | {"faces": _encode_array(faces.astype("<u2"))}


def _cluster_vertices(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Group the vertices that share a grid cell and a dominant normal direction.

    Returns:
        The first vertex of each cluster, ``(K,)``, and the cluster of each vertex, ``(V,)``.
    """
    normals = mesh.vertex_normals()
    normal_axes = np.abs(normals).argmax(1)[:, None]
    normal_signs = np.take_along_axis(normals, normal_axes, 1) > 0
    for cell_size in _CLUSTER_CELL_SIZES:
        cells = np.rint(mesh.vertices / cell_size)
        keys = np.hstack([cells, normal_axes, normal_signs]).astype(int) @ 512 ** np.arange(5)
        _, representatives, cluster_ids = np.unique(keys, return_index=True, return_inverse=True)
        if len(representatives) <= _MAX_MESH_VERTICES:
            break
    return representatives, cluster_ids


def _encode_array(values: np.ndarray) -> str:
    """Encode an array's bytes as base64."""
    return base64.b64encode(values.tobytes()).decode()


def render_page_header(title: str, style: str = "") -> str:
    """Render the start of an HTML page, up to and including its heading.

    Args:
        title: Plain text, for the title and the heading.
        style: Additional CSS.

    Returns:
        HTML.
    """
    return (
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>\n'
        f"<style>{_STYLE}{style}</style><h1>{escape(title)}</h1>"
    )


def render_viewer(samples: list[dict[str, Any]], label: str, caption: str) -> str:
    """Render the viewer, with its data and its script.

    Args:
        samples: Each has a ``name`` and ``clouds``, a list of encoded clouds or meshes.
        label: HTML in front of the list of samples.
        caption: HTML below the clouds.

    Returns:
        HTML.
    """
    data = json.dumps(samples).replace("<", "\\u003c")  # so that no text can close the script tag
    return (
        f'<label>{label} <select id="sample"></select></label>\n'
        '<label hidden><input id="colors" type="checkbox"> The scan\'s colours</label>\n'
        '<label hidden><input id="uncertainty" type="checkbox"> Uncertainty</label>\n'
        f'<div id="clouds"></div><p>{caption} Drag to turn the views.</p>\n'
        f'<script id="samples" type="application/json">{data}</script>\n'
        f"<script>{(files('pointmend.viz') / 'viewer.js').read_text()}</script>"
    )
