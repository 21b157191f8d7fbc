"""The closed surface of a completed shape, for networks that predict an occupancy field."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from pointmend.geometry.intersections import move_without_intersections
from pointmend.geometry.neighbors import find_nearest
from pointmend.inference.meshing import mesh_smoothing
from pointmend.inference.meshing.constraints import DEFAULT_CELLS, ScanConstraints
from pointmend.inference.meshing.enclosure import BasePlane
from pointmend.inference.meshing.evidence import summarize_evidence
from pointmend.inference.meshing.isosurface import Volume
from pointmend.inference.meshing.obstacles import Obstacles
from pointmend.inference.meshing.occupancy import refine_occupancy, sample_occupancy
from pointmend.inference.prediction import build_network_input, collect_points
from pointmend.inference.volume_range import LEVEL_LOGITS, Evidence
from pointmend.networks import CompletionNetwork
from pointmend.networks.protocols import Solid, SolidPredictor
from pointmend.structures import Mesh
from pointmend.utils.precision import set_tf32

_QUERY_BATCH_SIZE = 8192
_MAX_BASE_COSINE = -0.7  # between the normals of a vertex and of the base plane

# In cells.
_MAX_BASE_HEIGHT = 1.0
_JITTER = 0.002
_FITTING_RADIUS = 3.5
_MIN_INWARD_LIMIT = 0.15
_THICKNESS_PROBE_DEPTHS = (1, 1.5, 3, 6)

_INWARD_LIMIT_PER_DEPTH = 0.45
_SMOOTHING_PASS_COUNT = 6
# The mesh is not denoised near the points of a dense scan with little noise.
_MAX_DETAIL_NOISE = 0.3
_DETAIL_RADIUS = 1.25  # in point spacings
_MIN_BOUND_VERTEX_STRIDE = 3
_MAX_BOUND_QUERY_COUNT = 16_384
_BOUND_SMOOTHING_PASS_COUNT = 4


class _Extraction(NamedTuple):
    """A surface's mesh before any deformation, and its volume at each of ``LEVEL_LOGITS``."""

    mesh: Mesh
    level_volumes: np.ndarray


class Surface:
    """A completed shape, in the network's frame. Its mesh is extracted on first use.

    Args:
        solid: The shape's field, as a batch of one.
        core: The scan points that the network saw, ``(N, 3)``.
        sample: A larger sample of the scan, which the mesh is fitted to, ``(S, 3)``.

    Attributes:
        points: The network's points, ``(M, 3)``.
        clearance: Set it before the first use to keep the shape out of some space. It maps points,
            ``(Q, 3)``, to their signed distances from that space, ``(Q,)``, negative within it.
        obstacles: Meshes that ``mesh`` does not touch. Set them before the first use too.
        cells: The grid's resolution along the shape's diagonal. Set it before the first use too.
        support: The plane that the object is known to stand on.
        viewpoint: The sensor's position, ``(3,)``, or NaN.
        up_directions: Unit vectors along which to look for a cut at the object's base, ``(U, 3)``.
    """

    cells = DEFAULT_CELLS

    def __init__(self, solid: Solid, core: np.ndarray, sample: np.ndarray) -> None:
        self._solid = solid
        self._core = core
        self._sample = sample
        self.points = collect_points([solid.points], None)[0].float().cpu().numpy()
        self.clearance: Callable[[np.ndarray], np.ndarray] | None = None
        self.obstacles = Obstacles()
        self.support: BasePlane | None = None
        self.viewpoint = np.full(3, np.nan)
        self.up_directions = np.array([[0.0, 1, 0]])

    @cached_property
    def constraints(self) -> ScanConstraints:
        """What the scan and the attributes determine, as of the first use."""
        return ScanConstraints(
            core=self._core,
            sample=self._sample,
            diagonal=float(np.linalg.norm(np.ptp(self.points, axis=0))),
            cells=self.cells,
            clearance=self.clearance,
            support=self.support,
            viewpoint=self.viewpoint,
            up_directions=self.up_directions,
        )

    @cached_property
    def mesh(self) -> Mesh:
        """The watertight mesh: wound outward, fitted to the scan, and without intersections."""
        return self._extraction.mesh

    @cached_property
    def _extraction(self) -> _Extraction:
        """The results of sampling the field, whose grid is too large to keep."""
        occupancy, strengths = sample_occupancy(self.evaluate_field, self.points, self.constraints)
        self.constraints.clearance = None  # it may refer to an entire scene
        level_volumes = occupancy.measure_volumes(LEVEL_LOGITS)
        return _Extraction(self._build_mesh(occupancy, strengths), level_volumes)

    def _build_mesh(self, occupancy: Volume, strengths: Volume) -> Mesh:
        """Extract, smooth and fit the surface of the results of ``sample_occupancy``."""
        constraints = self.constraints
        if constraints.follows_scan:
            occupancy = refine_occupancy(occupancy, constraints)
        level_set = mesh_smoothing.remove_small_components(self.obstacles.extract_mesh(occupancy))
        level_set = Mesh(level_set.vertices.astype(np.float32), level_set.faces)
        averaging = mesh_smoothing.build_averaging_matrix(level_set)
        vertex_strengths = strengths.interpolate_values(level_set.vertices)
        mesh = mesh_smoothing.smooth_taubin(level_set, averaging, _SMOOTHING_PASS_COUNT)
        is_free = np.ones(len(mesh.vertices), bool)
        scan = constraints.thinned_scan
        if constraints.follows_scan and scan.noise < _MAX_DETAIL_NOISE:
            is_free = find_nearest(mesh.vertices, scan.points)[0] > _DETAIL_RADIUS * scan.spacing
        mesh = mesh_smoothing.denoise_mesh(mesh, averaging, vertex_strengths, is_free)

        normals = mesh.vertex_normals()
        offsets = mesh_smoothing.compute_fitting_offsets(
            mesh, averaging, normals, self._sample, _FITTING_RADIUS * occupancy.spacing
        )
        offsets = averaging @ _limit_inward_offsets(offsets, mesh.vertices, normals, occupancy)
        targets = mesh.vertices + offsets[:, None] * normals
        base = constraints.base
        if base is not None:
            heights = base.compute_heights(targets)
            is_facing_down = normals @ base.normal < _MAX_BASE_COSINE
            is_on_base = heights < is_facing_down * _MAX_BASE_HEIGHT * constraints.cell_size
            targets[is_on_base] = base.project_points(targets[is_on_base])
        # Other tools' triangle intersection test (Möller's) reports disjoint faces as intersecting
        # if they are coplanar to within rounding.
        targets += (
            _JITTER * occupancy.spacing * np.random.default_rng(0).uniform(-1, 1, targets.shape)
        )
        return move_without_intersections(
            level_set, targets, averaging, self.obstacles.find_touching_faces
        )

    def move_vertices(self, targets: np.ndarray) -> None:
        """Deform ``mesh``, as far as its faces intersect neither each other nor ``obstacles``.

        Args:
            targets: The new position of each vertex, ``(V, 3)``.
        """
        averaging = mesh_smoothing.build_averaging_matrix(self.mesh)
        self.mesh = move_without_intersections(
            self.mesh, targets, averaging, self.obstacles.find_touching_faces
        )

    def summarize_evidence(self) -> Evidence:
        """Integrate over the mesh what the scan and the field say about its accuracy.

        Returns:
            The input of ``compute_volume_range``.
        """
        level_volumes = self._extraction.level_volumes
        return summarize_evidence(self.mesh, self._vertex_bounds, level_volumes, self.constraints)

    def draw(self, count: int | None = None, exact: bool = True) -> np.ndarray:
        """Sample the mesh evenly.

        Args:
            count: The number of points, or None for as many as the network predicts.
            exact: Unused, as a surface gives any count. ``PointShape.draw`` has it too.

        Returns:
            ``(count, 3)``.
        """
        return mesh_smoothing.sample_surface_evenly(self.mesh, count or len(self.points))

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Look up the normal of the nearest vertex.

        Args:
            points: On or near the mesh, ``(N, 3)``.

        Returns:
            Outward unit normals, ``(N, 3)``.
        """
        _, indices = find_nearest(points, self.mesh.vertices)
        return self._vertex_normals[indices]

    def uncertainty(self, points: np.ndarray) -> np.ndarray:
        """Look up the error bound of the nearest vertex.

        Args:
            points: On or near the mesh, ``(N, 3)``.

        Returns:
            The 90% quantile of the distance to the true surface, ``(N,)``.
        """
        _, indices = find_nearest(points, self.mesh.vertices)
        return self._vertex_bounds[indices]

    @cached_property
    def _vertex_normals(self) -> np.ndarray:
        return self.mesh.vertex_normals()

    @cached_property
    def _vertex_bounds(self) -> np.ndarray:
        """Error bounds, ``(V,)``. Smoothed, they rank errors better and need fewer queries."""
        stride = max(_MIN_BOUND_VERTEX_STRIDE, len(self.mesh.vertices) // _MAX_BOUND_QUERY_COUNT)
        queries = self.mesh.vertices[::stride]
        _, query_bounds = self.evaluate_field(queries)
        _, indices = find_nearest(self.mesh.vertices, queries)
        bounds = query_bounds[indices]
        averaging = mesh_smoothing.build_averaging_matrix(self.mesh)
        for _ in range(_BOUND_SMOOTHING_PASS_COUNT):
            bounds = averaging @ bounds
        return bounds

    @torch.inference_mode()
    @set_tf32(False)
    def evaluate_field(self, queries: np.ndarray) -> np.ndarray:
        """Evaluate the network's field, without any constraint.

        Args:
            queries: ``(Q, 3)``.

        Returns:
            The occupancy logits and the error bounds, ``(2, Q)``.
        """
        batches = torch.from_numpy(queries).to(self._solid.points).split(_QUERY_BATCH_SIZE)
        outputs = [torch.cat(self._solid.field(batch[None])) for batch in batches]
        return torch.cat(outputs, 1).float().cpu().numpy()


def _limit_inward_offsets(
    offsets: np.ndarray, vertices: np.ndarray, normals: np.ndarray, occupancy: Volume
) -> np.ndarray:
    """Clip ``offsets``, ``(V,)``, so that no vertex passes through the far side of a thin part."""
    limits = np.full(len(offsets), _MIN_INWARD_LIMIT * occupancy.spacing)
    indices = np.flatnonzero(offsets < -limits)
    for depth in np.array(_THICKNESS_PROBE_DEPTHS) * occupancy.spacing:
        probes = vertices[indices] - depth * normals[indices]
        indices = indices[occupancy.interpolate_values(probes) > 0]
        limits[indices] = _INWARD_LIMIT_PER_DEPTH * depth
    return np.maximum(offsets, -limits)


@torch.inference_mode()
@set_tf32(False)  # the slightest change in the field would move every sample of its mesh
def fill_surfaces(
    network: CompletionNetwork,
    cores: Sequence[np.ndarray],
    samples: Sequence[np.ndarray] | None = None,
    canonical: bool = False,
    viewpoints: np.ndarray | None = None,
    supports: np.ndarray | None = None,
) -> list[Surface] | None:
    """Predict the complete shapes of scans as surfaces. ``fill`` predicts them as points.

    Args:
        network: A ``networks.protocols.SolidPredictor``.
        cores: B scans without outliers, in the frame from ``place``, each ``(N, 3)``.
        samples: Larger samples of the scans, which the meshes are fitted to. None uses ``cores``.
        canonical: Whether the scans are in the canonical frame, not only upright in their own box.
        viewpoints: Sensor positions, ``(B, 1, 3)``, with NaN where unknown.
        supports: A point of each supporting plane and a point straight above it, ``(B, 2, 3)``,
            with NaN where unknown.

    Returns:
        The B surfaces, or None if the network has no occupancy field.
    """
    if not isinstance(network, SolidPredictor):
        return None
    partial = build_network_input(network, cores)
    viewpoint = None if viewpoints is None else torch.tensor(viewpoints).to(partial)
    support = None if supports is None else torch.tensor(supports).to(partial)
    solid = network.solid(partial, canonical, viewpoint, support)
    if solid is None:
        return None
    surfaces = [
        Surface(solid.only(index), core, sample)
        for index, (core, sample) in enumerate(zip(cores, samples or cores, strict=True))
    ]
    for index, surface in enumerate(surfaces):
        if viewpoints is not None:
            surface.viewpoint = viewpoints[index, 0]
        if supports is not None and not np.isnan(supports[index]).any():
            point, above = supports[index]
            surface.support = BasePlane(point, (above - point) / np.linalg.norm(above - point))
    return surfaces
