"""Completion of scans into output files, with a summary of each and an optional preview."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pointmend import io
from pointmend.errors import InputError
from pointmend.inference.completer import Completer, release_arrays
from pointmend.inference.repair import OpenMesh
from pointmend.inference.scene import Segmentation
from pointmend.inference.scene.reporting import (
    add_scene_preview,
    describe_segmentation,
    write_object_table,
)
from pointmend.io.batch_paths import FileJob, OutputPlanner
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.mesh import MeshMetadata
from pointmend.utils.error_context import prefix_input_errors

if TYPE_CHECKING:
    from pointmend.viz.preview import Preview


@dataclass
class FileCompleter:
    """The work of ``pointmend complete`` for each scan that has been read.

    Attributes:
        completer: The model.
        outputs: Checks and records the files that are written.
        preview: Collects the results for display, if given.
        n_points: As for ``Completer.complete_cloud``.
        frame: As for ``Completer.complete_cloud``.
        up: As for ``Completer.complete_cloud``.
        keep_scan: As for ``Completer.complete_cloud``.
        writes_meshes: Whether the outputs are meshes instead of clouds.
    """

    completer: Completer
    outputs: OutputPlanner
    preview: "Preview | None"
    n_points: int | None
    frame: str
    up: str | None
    keep_scan: bool
    writes_meshes: bool

    def complete_object(self, job: FileJob, cloud: PointCloud) -> list[str]:
        """Complete a scan of one object, and write the result.

        Args:
            job: The scan's paths.
            cloud: The scan. It is emptied, so that its memory is freed as the result grows.

        Returns:
            A summary line, and any warnings.
        """
        point_count = len(cloud)
        is_up_estimated = self.up in (None, "auto") and cloud.up is None and not cloud.degrees
        scan_view = self.preview.thinned(cloud) if self.preview else None
        with prefix_input_errors(job.input_path):
            (completed,) = self.completer.complete_many(
                [cloud], self.n_points, self.frame, self.up, self.keep_scan
            )
            release_arrays(cloud)
            result = (
                completed.mesh().declare_up_axis(self.up)
                if self.writes_meshes
                else completed.cloud()
            )

        with self.outputs.guard_writes():
            if isinstance(result, PointCloud):
                warnings = io.write_cloud(job.output_path, result)
                summary = _summarize_cloud(result)
            else:
                warnings = io.write_mesh(job.output_path, result)
                summary = f"{_summarize_mesh(result)}, {completed.estimate_volume()}"
        self.outputs.update_tables(job.output_path)
        if self.preview and scan_view:
            self.preview.add(job.name, scan_view, result, completed.up, cloud.degrees)
        if is_up_estimated and completed.up != "y":
            warnings.append(f"Estimated {completed.up} as the up axis; --up sets another.")
        return [_format_summary(job, point_count, summary), *warnings]

    def repair_mesh(self, job: FileJob, mesh: OpenMesh) -> list[str]:
        """Close the holes of a mesh, and write it, or samples of it if the output is a cloud.

        Args:
            job: The mesh's paths.
            mesh: The mesh.

        Returns:
            A summary line, a description of the repair, and any warnings.
        """
        with prefix_input_errors(job.input_path):
            repaired = self.completer.repair_mesh(mesh, self.frame, self.up)
        result: Mesh | PointCloud = repaired.mesh
        with self.outputs.guard_writes():
            if self.n_points is None and job.output_path.suffix.lower() in io.MESH_FORMATS:
                warnings = io.write_mesh(job.output_path, repaired.mesh)
                volume = repaired.volume or "open, so no volume"
                summary = f"{len(repaired.mesh.faces):,} triangles, {volume}"
            else:
                result = repaired.sample_cloud(self.n_points)
                warnings = io.write_cloud(job.output_path, result)
                summary = _summarize_cloud(result)
        self.outputs.update_tables(job.output_path)
        scan_view = self.preview.thinned(mesh.sample_surface()) if self.preview else None
        if self.preview and scan_view:
            metadata = repaired.mesh.metadata
            self.preview.add(job.name, scan_view, result, metadata.up or "y", metadata.degrees)
        source = f"{job.input_path} ({repaired.measured_face_count:,} triangles)"
        heading = f"{source} -> {job.output_path} ({summary})"
        return [heading, *repaired.describe_changes(), *warnings]

    def complete_scene(
        self, job: FileJob, segmentation: Segmentation, point_count: int
    ) -> list[str]:
        """Complete the objects of a scene, and write the result and the table of its objects.

        Args:
            job: The scan's paths.
            segmentation: The scan's objects.
            point_count: The size of the scan, for the summary.

        Returns:
            A summary line, a description of the scene, and any warnings.
        """
        table_path = self.outputs.plan_table_path(job.output_path)
        description = describe_segmentation(segmentation)
        with prefix_input_errors(job.input_path):
            if self.writes_meshes and not segmentation.objects:
                raise InputError(f"there is no object to make a mesh of. {' '.join(description)}")
            scene = self.completer.complete_objects(
                segmentation, self.frame, fine=self.writes_meshes
            )
            meshes = scene.meshes() if self.writes_meshes else None

        cloud = None
        with self.outputs.guard_writes():
            if meshes:
                metadata = MeshMetadata.from_cloud(segmentation.survey.cloud)
                meshes = {
                    name: mesh.with_metadata(metadata).declare_up_axis(self.up)
                    for name, mesh in meshes.items()
                }
                warnings = io.write_meshes(job.output_path, meshes)
                summary = f"{sum(len(mesh.faces) for mesh in meshes.values()):,} triangles"
            else:
                cloud = scene.cloud()
                warnings = io.write_cloud(job.output_path, cloud)
                summary = _summarize_cloud(cloud)
            write_object_table(table_path, scene)
        self.outputs.update_tables(job.output_path, table_path)
        if self.preview:
            cloud = scene.cloud() if cloud is None else cloud
            add_scene_preview(self.preview, job.name, scene, cloud, meshes)
        description.append(f"{table_path} has each object's box, volume and point counts.")
        return [_format_summary(job, point_count, summary), *description, *warnings]

    def save_preview(self) -> int:
        """Write the preview, if there is one and it shows any scan.

        Returns:
            The number of scans that it shows.
        """
        if not self.preview or not self.preview.entries:
            return 0
        with self.outputs.guard_writes():
            self.preview.save()
        return len(self.preview.entries)


def _format_summary(job: FileJob, point_count: int, summary: str) -> str:
    """Format the first line that is printed for a scan."""
    return f"{job.input_path} ({point_count:,} points) -> {job.output_path} ({summary})"


def _summarize_cloud(cloud: PointCloud) -> str:
    """Count the measured and the filled points."""
    measured_count = int(cloud.attributes["measured"].sum())
    return f"{measured_count:,} measured, {len(cloud) - measured_count:,} filled in"


def _summarize_mesh(mesh: Mesh) -> str:
    """Give a mesh's size in the scan's units, or in meters for a scan in degrees."""
    lengths = np.ptp(mesh.convert_degrees_to_meters().vertices, axis=0)
    size = " x ".join(f"{length:.4g}" for length in lengths)
    unit = " m" if mesh.metadata.degrees else ""
    return f"{len(mesh.faces):,} triangles, size {size}{unit}"
