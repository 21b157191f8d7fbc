"""A repaired mesh, and what was done to it."""

from dataclasses import dataclass

import numpy as np

from pointmend.inference.repair.sampling import sample_mesh
from pointmend.inference.volume import VolumeEstimate
from pointmend.structures import Mesh, PointCloud

_DEFAULT_SAMPLE_COUNT = 16_384


@dataclass(frozen=True)
class RepairedMesh:
    """The result of ``Completer.repair_mesh``.

    Attributes:
        mesh: The input's faces in their order, and then the patches'. With any patch, it has the
            vertex attributes ``measured`` and ``uncertainty``.
        measured_face_count: The count of the input's faces.
        closed_hole_count: The count of patches.
        predicted_hole_count: How many of those the network shaped.
        intersecting_patch_count: How many intersect the mesh, as every alternative does.
        open_hole_count: The count of rims that stay open, such as the outline of a sheet.
        reversed_face_count: The count of input faces whose winding was corrected.
        volume: The enclosed volume, or None if the remaining gaps could change it by over 2%.
    """

    mesh: Mesh
    measured_face_count: int
    closed_hole_count: int
    predicted_hole_count: int
    intersecting_patch_count: int
    open_hole_count: int
    reversed_face_count: int
    volume: VolumeEstimate | None

    def sample_cloud(self, point_count: int | None = None) -> PointCloud:
        """Convert the mesh to a cloud.

        Args:
            point_count: The exact count of samples of the faces. None gives the vertices, and
                16,384 samples.

        Returns:
            The points on the input's faces and then those on patches, with ``measured``.
        """
        cloud, face_indices = sample_mesh(self.mesh, point_count or _DEFAULT_SAMPLE_COUNT)
        is_measured = face_indices < self.measured_face_count
        is_measured &= cloud.attributes.get("measured", True)
        cloud.attributes["measured"] = is_measured
        if point_count is None:
            attributes = {"measured": np.ones(len(self.mesh.vertices), bool)}
            attributes |= self.mesh.attributes
            cloud.points = np.concatenate([self.mesh.vertices, cloud.points])
            for name, values in cloud.attributes.items():
                cloud.attributes[name] = np.concatenate([attributes[name], values])
        order = np.argsort(~cloud.attributes["measured"], kind="stable")
        cloud.points = cloud.points[order]
        cloud.attributes = {name: values[order] for name, values in cloud.attributes.items()}
        return cloud

    def describe_changes(self) -> list[str]:
        """Describe the repair for the command line.

        Returns:
            One sentence for each kind of change or limitation.
        """
        lines = []
        if self.closed_hole_count:
            added_count = len(self.mesh.faces) - self.measured_face_count
            holes = _format_count(self.closed_hole_count, "hole")
            line = f"Closed {holes} with {_format_count(added_count, 'triangle')}"
            if self.predicted_hole_count:
                line += f"; the network shaped {self.predicted_hole_count:,}"
            lines.append(f"{line}.")
        if self.intersecting_patch_count:
            holes = _format_count(self.intersecting_patch_count, "hole")
            lines.append(
                f"The mesh intersects itself at {holes}, where no patch avoids that. "
                "--remesh builds a new surface without intersections."
            )
        if self.open_hole_count:
            lines.append(
                f"Left {_format_count(self.open_hole_count, 'hole')} open, as each patch would "
                "overlap or intersect the mesh. --remesh builds a new, closed surface."
            )
        elif self.volume is None:
            lines.append(
                "The mesh has inner walls or cannot be oriented, so it encloses no volume. "
                "--remesh builds a new, closed surface."
            )
        elif not self.closed_hole_count:
            lines.append("The mesh is already closed.")
        if self.reversed_face_count:
            triangles = _format_count(self.reversed_face_count, "triangle")
            lines.append(f"Corrected the winding of {triangles}.")
        appearance = self.mesh.appearance
        if appearance and appearance.unreadable_files:
            names = ", ".join(dict.fromkeys(appearance.unreadable_files))
            lines.append(f"Could not read the following, which is omitted: {names}.")
        return lines


def _format_count(count: int, noun: str) -> str:
    """Format a count with a noun in the singular or the plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
