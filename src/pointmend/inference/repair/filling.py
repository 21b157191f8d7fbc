"""A patch for each hole: the first of several candidates that intersects nothing, if any."""

from collections.abc import Sequence
from itertools import product
from typing import Literal

import numpy as np

from pointmend.inference.repair import bridges, fairing, triangulation
from pointmend.inference.repair.fitting import PatchFitter
from pointmend.inference.repair.holes import Hole
from pointmend.inference.repair.patch_checks import PatchChecker
from pointmend.inference.repair.patches import (
    Patch,
    estimate_error,
    find_chords,
    index_patches,
    insert_inner_vertices,
)
from pointmend.inference.repair.topology import encode_edges
from pointmend.inference.repair.triangulation import Layout
from pointmend.structures import Mesh

type _Domain = Literal["projection", "disk", "space", "refined"]
type _Shape = Literal["smooth", "uniform", "membrane"]

# In order of preference.
_CANDIDATES: tuple[tuple[_Domain, _Shape], ...] = (
    ("projection", "smooth"),
    ("projection", "uniform"),
    ("disk", "smooth"),
    ("disk", "uniform"),
    ("projection", "membrane"),
    ("space", "membrane"),
    ("refined", "uniform"),
    ("refined", "smooth"),
    ("disk", "membrane"),
)
# The steps by which a patch moves away from what it intersects, in radii of its rim.
_BULGE_STEPS = (0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2)
# Open surfaces that cover more of the mesh's area are its subject, and not loose fragments.
_MAX_FRAGMENT_AREA_FRACTION = 0.05


class HoleFiller:
    """Closes the holes of one mesh. All holes try each candidate together, in one linear system.

    Args:
        mesh: A welded and consistently wound mesh with a diagonal of 1, without duplicate faces.
        edge_keys: The keys of its ``EdgeTable``.
        holes: Its holes.
    """

    def __init__(self, mesh: Mesh, edge_keys: np.ndarray, holes: Sequence[Hole]) -> None:
        self._mesh = mesh
        self._edge_keys = edge_keys
        self._holes = holes
        self._checker = PatchChecker(mesh)
        self._layouts: dict[tuple[_Domain, int], Layout | None] = {}
        # By hole index. The two holes of a tube have one entry.
        self._accepted: dict[int, Patch] = {}
        # For each open hole, its best rejected candidate, and the fraction of faces that collide.
        self._rejected: dict[int, tuple[float, Patch]] = {}
        self._open_indices = set(range(len(holes)))

    def fill_holes(self, fitter: PatchFitter | None) -> tuple[list[Patch], int]:
        """Make the patches. Call it once.

        Args:
            fitter: Gives the patches of large holes the network's shape.

        Returns:
            The patches, and the count of holes that stay open.
        """
        self._bridge_gaps()
        outline_area = sum(np.pi * hole.radius**2 for hole in self._holes if hole.is_outline)
        are_fragments = outline_area < _MAX_FRAGMENT_AREA_FRACTION * self._mesh.face_areas().sum()
        for domain, shape in _CANDIDATES:
            layouts = {}
            for index in sorted(self._open_indices):
                hole = self._holes[index]
                if (shape == "membrane" or hole.is_smooth) and (are_fragments or not hole.is_sheet):
                    layout = self._get_layout(domain, index)
                    if layout is not None:
                        layouts[index] = layout
            if layouts:
                patches = self._shape_patches(layouts, shape)
                self._try_patches(dict(zip(layouts, patches, strict=True)))
        remaining = {
            index: insert_inner_vertices(self._rejected[index][1])
            for index in sorted(self._open_indices & self._rejected.keys())
            if are_fragments or not self._holes[index].is_outline
        }
        self._try_bulges(remaining)
        for index in self._open_indices & remaining.keys():
            self._accept_patch(index, remaining[index]._replace(is_intersecting=True))
        patches = [patch for _, patch in sorted(self._accepted.items())]
        if fitter is not None:
            patches = fitter.fit_patches(patches, self._checker)
        return list(map(estimate_error, patches)), len(self._open_indices)

    def _try_patches(self, patches: dict[int, Patch]) -> dict[int, np.ndarray]:
        """Accept the patches that intersect nothing. Return the others' colliding faces."""
        if not patches:
            return {}
        masks = self._checker.find_colliding_faces(
            list(patches.values()), list(self._accepted.values())
        )
        collisions = {}
        for (index, patch), mask in zip(patches.items(), masks, strict=True):
            if not mask.any():
                self._accept_patch(index, patch)
                continue
            collisions[index] = mask
            if index not in self._rejected or mask.mean() < self._rejected[index][0]:
                self._rejected[index] = mask.mean(), patch
        return collisions

    def _accept_patch(self, index: int, patch: Patch) -> None:
        """Record the patch of a hole."""
        self._accepted[index] = patch
        self._open_indices.remove(index)

    def _bridge_gaps(self) -> None:
        """Connect the holes that face each other across free space."""
        tubes = {}
        partners = dict(bridges.find_facing_pairs(self._holes))
        for index, partner_index in partners.items():
            pair = self._holes[index], self._holes[partner_index]
            if self._checker.is_gap_empty(*pair):
                tube = bridges.build_tube(*pair, self._mesh, self._edge_keys)
                if tube is not None:
                    tubes[index] = insert_inner_vertices(tube)
        self._try_bulges(tubes)
        self._open_indices -= {partners[index] for index in self._accepted}
        self._rejected.clear()

    def _try_bulges(self, initial: dict[int, Patch]) -> None:
        """Accept each patch as it is, or as soon as a growing bulge clears its intersections."""
        states = dict.fromkeys((1, -1), (initial, self._try_patches(initial)))  # out and in
        for step, sign in product(_BULGE_STEPS, states):
            patches, collisions = states[sign]
            moved = {}
            for index in sorted(self._open_indices & collisions.keys()):
                patch = patches[index]
                bulge = fairing.compute_bulge(
                    Mesh(patch.vertices, patch.faces), len(patch.hole.vertices), collisions[index]
                )
                vertices = patch.vertices + sign * step * patch.hole.radius * bulge
                moved[index] = patch._replace(vertices=vertices)
            states[sign] = moved, self._try_patches(moved)

    def _get_layout(self, domain: _Domain, index: int) -> Layout | None:
        """Triangulate a hole once. Return None if that fails."""
        if (domain, index) in self._layouts:
            return self._layouts[domain, index]
        hole = self._holes[index]
        points, faces = self._mesh
        if domain == "projection":
            layout = triangulation.triangulate_projection(hole, points)
        elif domain == "disk":
            layout = triangulation.triangulate_disk(hole, points)
        elif domain == "refined":
            layout = self._get_layout("space", index)
            layout = layout and triangulation.refine_layout(layout, hole, points)
        else:
            normals = Mesh(points, faces[hole.half_edges // 3]).face_normals()
            layout = triangulation.triangulate_in_space(hole, points, normals, self._edge_keys)
        if layout is not None:
            # An edge between two rim vertices must be new, or it would have more than two faces.
            ends = find_chords(hole, layout.faces)
            sources, targets = hole.vertices[ends]
            is_split = triangulation.contains_edges(self._edge_keys, sources, targets)
            keys = encode_edges(sources, targets)
            _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
            is_split |= (sources == targets) | (counts[groups] > 1)
            # Along a jagged rim, such edges would also lie in the wall that the patch must leave.
            is_split |= domain != "space" and len(layout.coordinates) > len(hole.vertices)
            layout = triangulation.split_edges(layout, *ends[:, is_split])
        self._layouts[domain, index] = layout
        return layout

    def _shape_patches(self, layouts: dict[int, Layout], shape: _Shape) -> list[Patch]:
        """Position the new vertices of the layouts, which are keyed by their holes' indices."""
        holes = [self._holes[index] for index in layouts]
        patches = [
            Patch(hole, *layout) for hole, layout in zip(holes, layouts.values(), strict=True)
        ]
        points, faces = self._mesh
        is_on_rim = np.zeros(len(points), bool)
        is_on_rim[np.concatenate([hole.vertices for hole in holes])] = True
        known_indices, context = np.unique(faces[is_on_rim[faces].any(1)], return_inverse=True)
        known_count = len(known_indices)
        rims = [np.searchsorted(known_indices, hole.vertices) for hole in holes]
        new_vertices, patch_faces = index_patches(patches, rims, known_count)
        new_counts = [len(patch.vertices) - len(patch.hole.vertices) for patch in patches]

        triangles = np.concatenate([patch.vertices[patch.faces] for patch in patches])
        laplacian = fairing.build_laplacian(patch_faces, known_count + len(new_vertices), triangles)
        known = points[known_indices]
        vertices = np.concatenate([known, fairing.interpolate_harmonically(laplacian, known)])
        if shape != "membrane":
            initial = Mesh(vertices, np.concatenate([context, patch_faces]))
            vertices = fairing.minimize_bending(initial, known_count, shape == "uniform")
        blocks = np.split(vertices[known_count:], np.cumsum(new_counts)[:-1])
        return [
            patch._replace(vertices=np.concatenate([known[rim], block]))
            for patch, rim, block in zip(patches, rims, blocks, strict=True)
        ]
