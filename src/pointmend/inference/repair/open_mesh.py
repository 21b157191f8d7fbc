"""The analysis of an input mesh, and the assembly of its repaired version."""

from collections.abc import Callable, Sequence

import numpy as np

from pointmend.errors import InputError
from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.geodetic import LocalMetricFrame
from pointmend.inference.blas_threads import limit_blas_threads
from pointmend.inference.repair import topology
from pointmend.inference.repair.filling import HoleFiller
from pointmend.inference.repair.fitting import PatchFitter
from pointmend.inference.repair.holes import build_holes
from pointmend.inference.repair.patches import Patch, index_patches
from pointmend.inference.repair.result import RepairedMesh
from pointmend.inference.repair.sampling import sample_mesh
from pointmend.inference.repair.shells import Shells, measure_shells
from pointmend.inference.repair.topology import EdgeTable
from pointmend.inference.repair.transfer import extend_appearance, extend_attributes
from pointmend.inference.volume import VolumeEstimate
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.appearance import Appearance
from pointmend.structures.mesh import find_unique_rows

type _Predictor = Callable[[PointCloud], Mesh | None]

_SAMPLE_POINT_COUNT = 20_000
_MIN_DOUBLE_SIDED_FRACTION = 0.5
_MAX_RELATIVE_GAP_ERROR = 0.02


class OpenMesh:
    """A mesh whose seams are welded and whose holes are known.

    Args:
        mesh: Any mesh with faces. Vertices that no face uses are dropped, and so are faces with a
            NaN or infinite vertex.

    Attributes:
        mesh: The input, without those.
        holes: Its holes, in a frame with a diagonal of 1.

    Raises:
        InputError: If no face has an area.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = _drop_unused_vertices(mesh)
        vertices = self.mesh.vertices.astype(float)
        self._metric_frame = None
        if mesh.metadata.degrees:
            self._metric_frame = LocalMetricFrame.from_points(vertices, mesh.metadata.unit)
            vertices = self._metric_frame.enter(vertices)
        self._frame = compute_box_frame(vertices)
        points = (vertices - self._frame.centre) / max(self._frame.size, np.finfo(float).tiny)
        self._representatives = topology.weld_seams(Mesh(points, self.mesh.faces))
        faces = self._representatives[self.mesh.faces]
        self._face_indices, self._has_duplicate = topology.find_distinct_faces(faces)
        self._surface = Mesh(points, faces[self._face_indices])
        self._area = float(self._surface.face_areas().sum())
        if not self._area > 0:
            raise InputError("the mesh has no face with an area")

        self._edges = EdgeTable.from_faces(self._surface.faces)
        if 0 < self._has_duplicate.mean() < _MIN_DOUBLE_SIDED_FRACTION:
            all_edges = EdgeTable.from_faces(faces)
            if not all_edges.compute_imbalances().any():
                # The mesh is closed, and needs both sides of a shared wall or a flap to be so.
                self._face_indices = np.arange(len(faces))
                self._has_duplicate = np.zeros(len(faces), bool)
                self._surface = Mesh(points, faces)
                self._edges = all_edges
        self._is_reversed = topology.find_reversed_faces(self._surface, self._edges)
        if self._is_reversed.any():
            self._surface = Mesh(points, _reverse_corners(self._surface.faces, self._is_reversed))
            self._edges = EdgeTable.from_faces(self._surface.faces)
        loops = topology.find_boundary_loops(self._surface, self._edges)
        self.holes = build_holes(self._surface, loops)

    @property
    def has_large_holes(self) -> bool:
        """Whether ``close_holes`` would ask for a predicted shape."""
        return any(hole.is_large for hole in self.holes)

    def sample_surface(self, point_count: int = _SAMPLE_POINT_COUNT) -> PointCloud:
        """Sample the input's faces evenly.

        Args:
            point_count: The number of points.

        Returns:
            A cloud in the input's frame, with its attributes and metadata.
        """
        return sample_mesh(self.mesh, point_count)[0]

    @limit_blas_threads()
    def close_holes(self, predict: _Predictor | None = None) -> RepairedMesh:
        """Patch the holes.

        Args:
            predict: Completes a sample of the surface to a closed mesh with the attribute
                ``uncertainty``. It is called only for large holes. If it is None or returns None,
                they are patched as the others are.

        Returns:
            The result, in the input's frame.
        """
        fitter = self._build_fitter(predict) if predict and self.has_large_holes else None
        filler = HoleFiller(self._surface, self._edges.keys, self.holes)
        patches, open_hole_count = filler.fill_holes(fitter)
        shells = self._measure_shells(patches)
        mesh = self._assemble_mesh(patches, shells)
        is_inverted = shells.is_inverted[self._surface.faces[:, 0]]
        return RepairedMesh(
            mesh,
            measured_face_count=len(self.mesh.faces),
            closed_hole_count=len(patches),
            predicted_hole_count=sum(patch.is_predicted for patch in patches),
            intersecting_patch_count=sum(patch.is_intersecting for patch in patches),
            open_hole_count=open_hole_count,
            reversed_face_count=int(
                ((self._is_reversed ^ is_inverted) & ~self._has_duplicate).sum()
            ),
            volume=self._estimate_volume(patches, shells),
        )

    def _enter_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert the input's coordinates, ``(N, 3)``, to those with a diagonal of 1."""
        points = self._metric_frame.enter(points) if self._metric_frame else points
        return (points - self._frame.centre) / self._frame.size

    def _leave_frame(self, points: np.ndarray) -> np.ndarray:
        """Invert ``_enter_frame``."""
        points = points * self._frame.size + self._frame.centre
        return self._metric_frame.leave(points) if self._metric_frame else points

    def _build_fitter(self, predict: _Predictor) -> PatchFitter | None:
        """Predict the complete shape, and convert it to the frame with a diagonal of 1."""
        cloud = self.sample_surface()
        cloud.attributes = {}
        samples = self._enter_frame(cloud.points)
        prediction = predict(cloud)
        if prediction is None:
            return None
        bounds = prediction.attributes["uncertainty"] / self._frame.size
        prediction = Mesh(self._enter_frame(prediction.vertices), prediction.faces)
        prediction = prediction.with_attributes({"uncertainty": bounds})
        return PatchFitter(self._surface, samples, prediction)

    def _measure_shells(self, patches: Sequence[Patch]) -> Shells:
        """Measure the patched surface."""
        points, faces = self._surface
        rims = [patch.hole.vertices for patch in patches]
        new_points, patch_faces = index_patches(patches, rims, len(points))
        return measure_shells(
            Mesh(np.concatenate([points, new_points]), np.concatenate([faces, patch_faces]))
        )

    def _estimate_volume(self, patches: Sequence[Patch], shells: Shells) -> VolumeEstimate | None:
        """Bound the volume by the patches' errors, the remaining gaps and the shells' overlap."""
        if shells.gap_error >= _MAX_RELATIVE_GAP_ERROR * shells.volume:
            return None
        areas = np.array([patch.area for patch in patches])
        deficit = shells.gap_error + float(areas @ [patch.error for patch in patches])
        excess = shells.gap_error + float(areas @ [patch.max_missing_depth for patch in patches])
        scale = self._frame.size**3
        metadata = self.mesh.metadata
        return VolumeEstimate(
            shells.volume * scale,
            max(shells.volume - shells.max_overlap - deficit, 0) * scale,
            (shells.volume + excess) * scale,
            self._area / (self._area + float(areas.sum())),
            "m" if metadata.degrees else metadata.unit,
        )

    def _assemble_mesh(self, patches: Sequence[Patch], shells: Shells) -> Mesh:
        """Append the patches to the input, and make all closed shells wind outward."""
        vertices, input_faces = self.mesh
        attributes = dict(self.mesh.attributes)
        appearance = self.mesh.appearance or Appearance()
        # A seam stays split only where the attributes of its sides differ.
        columns = [values.reshape(len(vertices), -1) for values in attributes.values()]
        kept_indices, new_indices = find_unique_rows(
            np.column_stack([self._representatives, *columns])
        )
        vertices = vertices[self._representatives[kept_indices]]
        attributes = {name: values[kept_indices] for name, values in attributes.items()}
        faces = new_indices[input_faces]
        is_reversed = shells.is_inverted[self._representatives[input_faces[:, 0]]]
        is_reversed[self._face_indices] ^= self._is_reversed
        if self._has_duplicate.any():  # the sides of a double-sided face stay opposite
            is_single = np.zeros(len(faces), bool)
            is_single[self._face_indices[~self._has_duplicate]] = True
            is_reversed &= is_single

        if patches:
            welded_faces = _reverse_corners(faces[self._face_indices], self._is_reversed)
            rims = [
                topology.get_rim_vertices(welded_faces, patch.hole.half_edges)[0]
                for patch in patches
            ]
            new_points, patch_faces = index_patches(patches, rims, len(vertices))
            attributes = extend_attributes(attributes, patches, rims)
            attributes = self._mark_new_vertices(attributes, patches, len(vertices))
            appearance = self._extend_appearance(appearance, patches)
            new_vertices = self._leave_frame(new_points).astype(vertices.dtype)
            vertices = np.concatenate([vertices, new_vertices])
            faces = np.concatenate([faces, patch_faces])
            is_inverted = shells.is_inverted[[patch.hole.vertices[0] for patch in patches]]
            face_counts = [len(patch.faces) for patch in patches]
            is_reversed = np.concatenate([is_reversed, is_inverted.repeat(face_counts)])

        mesh = Mesh(vertices, _reverse_corners(faces, is_reversed)).with_attributes(attributes)
        appearance = _reverse_appearance(appearance, is_reversed)
        if appearance.normals is not None and is_reversed.any():
            cosines = np.einsum("ijk,ik->i", appearance.normals, mesh.face_normals())
            appearance.normals[is_reversed & (cosines < 0)] *= -1
        return mesh.with_appearance(appearance).with_metadata(self.mesh.metadata)

    def _mark_new_vertices(
        self, attributes: dict[str, np.ndarray], patches: Sequence[Patch], vertex_count: int
    ) -> dict[str, np.ndarray]:
        """Set ``measured`` and ``uncertainty`` for the rows after ``vertex_count``."""
        counts = [len(patch.vertices) - len(patch.hole.vertices) for patch in patches]
        total_count = vertex_count + sum(counts)
        defaults = {
            "measured": np.ones(total_count, bool),
            "uncertainty": np.zeros(total_count, np.float32),
        }
        attributes = defaults | attributes
        attributes["measured"][vertex_count:] = False
        errors = np.repeat([patch.error for patch in patches], counts)
        attributes["uncertainty"][vertex_count:].T[...] = errors * self._frame.size
        return attributes

    def _extend_appearance(self, appearance: Appearance, patches: Sequence[Patch]) -> Appearance:
        """Append the patches' rows to those of the input's faces."""
        arrays = appearance.get_arrays()
        distinct = appearance.replace_arrays(
            {name: values[self._face_indices] for name, values in arrays.items()}
        )
        extended = extend_appearance(_reverse_appearance(distinct, self._is_reversed), patches)
        return appearance.replace_arrays(
            {
                name: np.concatenate([arrays[name], values[len(self._face_indices) :]])
                for name, values in extended.get_arrays().items()
            }
        )


def _drop_unused_vertices(mesh: Mesh) -> Mesh:
    """Drop the faces with a non-finite vertex, and then the vertices without a face."""
    vertices = np.asarray(mesh.vertices)
    vertices = vertices if vertices.dtype == np.float32 else vertices.astype(float)
    faces = np.asarray(mesh.faces, np.int64)
    if faces.shape[1:] != (3,) or (faces < 0).any() or (faces >= len(vertices)).any():
        raise InputError(f"faces must be (F, 3) indices into the {len(vertices):,} vertices")
    is_kept = np.isfinite(vertices).all(1)[faces].all(1)
    if not is_kept.any():
        raise InputError("the mesh has no face with finite vertices")
    is_used = np.zeros(len(vertices), bool)
    is_used[faces[is_kept]] = True
    appearance = mesh.appearance or Appearance()
    arrays = {name: values[is_kept] for name, values in appearance.get_arrays().items()}
    result = Mesh(vertices[is_used], (np.cumsum(is_used) - 1)[faces[is_kept]])
    attributes = {name: values[is_used] for name, values in mesh.attributes.items()}
    result = result.with_attributes(attributes).with_metadata(mesh.metadata)
    return result.with_appearance(appearance.replace_arrays(arrays))


def _reverse_corners(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Copy per-corner ``values``, ``(F, 3, ...)``, with the masked faces' corners reversed."""
    values = values.copy()
    values[mask] = values[mask, ::-1]
    return values


def _reverse_appearance(appearance: Appearance, mask: np.ndarray) -> Appearance:
    """Apply ``_reverse_corners`` to the per-corner arrays."""
    arrays = appearance.get_arrays().items()
    return appearance.replace_arrays(
        {name: _reverse_corners(values, mask) for name, values in arrays if values.ndim == 3}
    )
