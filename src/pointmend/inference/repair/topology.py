"""The connectivity of a mesh as files store it: split at seams, inconsistently wound, non-manifold.

Half-edge ``3 * f + c`` runs from corner ``c`` of face ``f`` to the next corner.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pointmend.structures.mesh import Mesh, find_unique_rows

_WELD_DISTANCE = 1e-6  # in diagonals: a few rounding errors of float32
_FACE_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 1], np.uint64)


class EdgeTable(NamedTuple):
    """The half-edges of some faces, grouped by undirected edge.

    Attributes:
        keys: The sorted result of ``encode_edges`` for each edge, ``(E,)``.
        starts: Each edge's first index into ``half_edges``, ``(E,)``.
        counts: Each edge's count of half-edges, ``(E,)``.
        half_edges: ``(3 * F,)``.
        signs: 1 for each of those that runs to the higher vertex index, else -1, ``(3 * F,)``.
    """

    keys: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    half_edges: np.ndarray
    signs: np.ndarray

    @staticmethod
    def from_faces(faces: np.ndarray) -> "EdgeTable":
        """Group the half-edges.

        Args:
            faces: At least one face, ``(F, 3)``.

        Returns:
            The table.
        """
        sources = faces.ravel()
        targets = faces[:, [1, 2, 0]].ravel()
        keys = encode_edges(sources, targets)
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        counts = np.diff(starts, append=len(keys))
        return EdgeTable(keys[starts], starts, counts, order, np.sign(targets - sources)[order])

    def compute_imbalances(self) -> np.ndarray:
        """Sum the signs of each edge. All sums are 0 if and only if the faces enclose a volume.

        Returns:
            The sums, ``(E,)``.
        """
        return np.add.reduceat(self.signs, self.starts)


def encode_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Encode undirected edges as integers.

    Args:
        sources: Vertex indices, int64, ``(E,)``.
        targets: Vertex indices, int64, ``(E,)``.

    Returns:
        Keys that do not depend on the direction, ``(E,)``.
    """
    return np.minimum(sources, targets) << 32 | np.maximum(sources, targets)


def label_components(node_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Label the connected components of an undirected graph.

    Args:
        node_count: N.
        sources: One end of each edge, ``(E,)``.
        targets: The other end, ``(E,)``.

    Returns:
        Consecutive labels from 0, ``(N,)``.
    """
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), (node_count, node_count))
    return connected_components(graph, directed=False)[1]


def label_shells(mesh: Mesh) -> np.ndarray:
    """Label the groups of faces that are connected by vertices.

    Args:
        mesh: Any mesh.

    Returns:
        The label of each vertex, ``(V,)``.
    """
    faces = mesh.faces
    return label_components(len(mesh.vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())


def find_distinct_faces(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select the faces that have three different vertices, and one of each set of duplicates.

    Args:
        faces: ``(F, 3)``.

    Returns:
        Their increasing indices, ``(D,)``, and whether each has a duplicate, ``(D,)``.
    """
    sorted_faces = np.sort(faces, 1)
    indices = np.flatnonzero(np.diff(sorted_faces, axis=1).all(1))
    hashes = sorted_faces[indices].astype(np.uint64) @ _FACE_HASH_FACTORS
    _, first_indices, counts = np.unique(hashes, return_index=True, return_counts=True)
    order = np.argsort(first_indices)
    return indices[first_indices[order]], counts[order] > 1


def weld_seams(mesh: Mesh) -> np.ndarray:
    """Identify the coincident vertices of open edges. Closed parts that touch stay separate.

    Args:
        mesh: A mesh with a diagonal of 1.

    Returns:
        For each vertex, the index of the vertex that represents it, ``(V,)``.
    """
    representatives = np.arange(len(mesh.vertices))
    indices = _find_open_vertices(mesh.faces)
    first_indices, groups = find_unique_rows(mesh.vertices[indices])
    if len(first_indices) < len(indices):
        representatives[indices] = indices[first_indices][groups]
        indices = _find_open_vertices(representatives[mesh.faces])
    pairs = KDTree(mesh.vertices[indices]).query_pairs(_WELD_DISTANCE, output_type="ndarray")
    groups = label_components(len(indices), *pairs.T)
    merged = np.arange(len(mesh.vertices))
    merged[indices] = indices[np.unique(groups, return_index=True)[1]][groups]
    return merged[representatives]


def find_reversed_faces(mesh: Mesh, edges: EdgeTable) -> np.ndarray:
    """Find the faces that wind against most of the area that they are connected to.

    Args:
        mesh: A mesh without duplicate faces.
        edges: Its edges. Only those with exactly two faces connect them.

    Returns:
        A mask, ``(F,)``.
    """
    face_count = len(mesh.faces)
    starts = edges.starts[edges.counts == 2]
    is_inconsistent = edges.signs[starts] == edges.signs[starts + 1]
    if not is_inconsistent.any():
        return np.zeros(face_count, bool)
    # Node f is face f as it is, and node f + F is its reverse.
    sources = edges.half_edges[starts] // 3
    targets = edges.half_edges[starts + 1] // 3 + face_count * is_inconsistent
    labels = label_components(
        2 * face_count,
        np.concatenate([sources, sources + face_count]),
        np.concatenate([targets, (targets + face_count) % (2 * face_count)]),
    )
    own_labels, reverse_labels = labels.reshape(2, -1)
    areas = np.bincount(own_labels, mesh.face_areas(), labels.max() + 1)
    is_tied = areas[own_labels] == areas[reverse_labels]
    return np.where(is_tied, own_labels > reverse_labels, areas[own_labels] < areas[reverse_labels])


def find_boundary_loops(mesh: Mesh, edges: EdgeTable) -> list[np.ndarray]:
    """Split the boundary into loops. Only a flap that touches a rim repeats a vertex of its loop.

    The boundary is the signed sum of all half-edges, which always consists of cycles. A cycle
    without an edge of only one face is the junction of an inner wall, and is omitted.

    Args:
        mesh: A consistently wound mesh without duplicate faces.
        edges: Its edges.

    Returns:
        The half-edges of each loop, in the order of a patch's winding, which is against theirs.
    """
    imbalances = edges.compute_imbalances().repeat(edges.counts)
    rows = np.flatnonzero(imbalances * edges.signs > 0)
    edge_indices = np.searchsorted(edges.starts, rows, "right") - 1
    ranks = np.arange(len(rows)) - np.searchsorted(edge_indices, edge_indices)
    is_selected = ranks < np.abs(imbalances[rows])
    half_edges = edges.half_edges[rows[is_selected]]
    is_free = edges.counts[edge_indices[is_selected]] == 1
    sources, targets = get_rim_vertices(mesh.faces, half_edges)
    successors = _pair_boundary_edges(mesh, sources, targets)

    loops = []
    is_visited = [False] * len(half_edges)
    for index in range(len(half_edges)):
        walk = []
        while not is_visited[index]:
            is_visited[index] = True
            walk.append(index)
            index = successors[index]
        if not walk:
            continue
        cycles = _split_walk(walk, sources[walk].tolist())
        if len(cycles) > 1 and is_free[walk].all():
            flap_count = sum(_is_outline(mesh, half_edges[cycle]) for cycle in cycles)
            cycles = [walk] if 0 < flap_count < len(cycles) else cycles
        loops += [half_edges[cycle] for cycle in cycles if is_free[cycle].any()]
    return loops


def get_rim_vertices(faces: np.ndarray, half_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Get the ends of boundary half-edges, in the direction that a patch traverses them.

    Args:
        faces: ``(F, 3)``.
        half_edges: ``(N,)``.

    Returns:
        The source vertices, ``(N,)``, and the target vertices, ``(N,)``.
    """
    face_indices, corners = np.divmod(half_edges, 3)
    return faces[face_indices, (corners + 1) % 3], faces[face_indices, corners]


def _split_walk(walk: list[int], vertices: list[int]) -> list[list[int]]:
    """Split a closed walk of edges, which start at ``vertices``, wherever it repeats one."""
    cycles = []
    path: dict[int, int] = {}
    for edge, vertex in zip(walk, vertices, strict=True):
        cycle = []
        while vertex in path:
            cycle.append(path.popitem()[1])
        if cycle:
            cycles.append(cycle[::-1])
        path[vertex] = edge
    return [*cycles, list(path.values())]


def _is_outline(mesh: Mesh, half_edges: np.ndarray) -> bool:
    """Test whether a cycle runs around its faces, rather than around a gap between them."""
    sources, targets = get_rim_vertices(mesh.faces, half_edges)
    area_vector = np.cross(mesh.vertices[sources], mesh.vertices[targets]).sum(0)
    normal = Mesh(mesh.vertices, mesh.faces[half_edges // 3]).face_normals().mean(0)
    return bool(normal @ area_vector < -0.5 * np.linalg.norm(area_vector))


def _find_open_vertices(faces: np.ndarray) -> np.ndarray:
    """Return the sorted vertices of the edges that have an odd count of distinct faces."""
    faces = faces[find_distinct_faces(faces)[0]]
    edges = EdgeTable.from_faces(faces)
    half_edges = edges.half_edges[edges.starts[edges.counts % 2 == 1]]
    return np.flatnonzero(np.bincount(np.concatenate(get_rim_vertices(faces, half_edges))))


def _pair_boundary_edges(mesh: Mesh, sources: np.ndarray, targets: np.ndarray) -> list[int]:
    """Choose each edge's successor. Where holes touch, it is the next edge around the same gap."""
    outgoing = defaultdict(list)
    for index, source in enumerate(sources.tolist()):
        outgoing[source].append(index)
    normals = None
    successors = []
    for index, vertex in enumerate(targets.tolist()):
        candidates = outgoing[vertex]
        choice = 0
        if len(candidates) > 1:
            normals = mesh.vertex_normals() if normals is None else normals
            normal = normals[vertex]
            backward = mesh.vertices[sources[index]] - mesh.vertices[vertex]
            backward -= normal * (normal @ backward)
            forward = mesh.vertices[targets[candidates]] - mesh.vertices[vertex]
            angles = np.arctan2(forward @ np.cross(backward, normal), forward @ backward)
            choice = int(np.argmin(angles % (2 * np.pi)))
        successors.append(candidates.pop(choice))
    return successors
