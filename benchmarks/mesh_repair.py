"""CPU time and volume error of reading, repairing and writing meshes of two sizes.

With POINTMEND_TEST_DATA, it also times large holes in ``meshes/scanned/stanford-bunny.obj``.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

import pointmend
from benchmarks.timing import describe_machine, measure_seconds
from pointmend import io
from pointmend.inference.repair import OpenMesh
from pointmend.structures import Mesh

FACE_COUNTS = (100_000, 1_000_000)
HOLE_COUNT = 8
HOLE_DIAMETER = 1 / 8  # in diagonals
LARGE_HOLE_RADII = (0.15, 0.2, 0.25, 0.3)  # in diagonals


def build_torus(face_count):
    """Return a torus with holes, and its volume without them."""
    section_count = round((face_count / 4) ** 0.5)
    body = trimesh.creation.torus(1, 0.5, 2 * section_count, section_count)
    torus = Mesh(np.array(body.vertices), np.array(body.faces))
    return cut_holes(torus, HOLE_COUNT, HOLE_DIAMETER / 2), torus.volume()


def cut_holes(mesh, hole_count, relative_radius, seed=0):
    """Remove the faces within a radius, in diagonals, of ``hole_count`` random faces."""
    radius = relative_radius * np.linalg.norm(np.ptp(mesh.vertices, axis=0))
    centroids = mesh.vertices[mesh.faces].mean(1)
    is_kept = np.ones(len(centroids), bool)
    for center in np.random.default_rng(seed).choice(centroids, hole_count):
        is_kept &= np.linalg.norm(centroids - center, axis=1) > radius
    return Mesh(mesh.vertices, mesh.faces[is_kept])


def report_large_holes(path):
    """Print the wall time of repairing one hole that the network shapes."""
    model = pointmend.load()
    bunny = Mesh(*io.read_mesh(path))
    for seed, radius in enumerate(LARGE_HOLE_RADII):
        mesh = cut_holes(bunny, 1, radius, seed)
        seconds = measure_seconds(partial(model.repair_mesh, mesh))
        missing_fraction = 1 - len(mesh.faces) / len(bunny.faces)
        print(f"The bunny without {missing_fraction:.0%} of its triangles: {seconds:.2f} s")


def main():
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "mesh.ply"
        for face_count in FACE_COUNTS:
            mesh, volume = build_torus(face_count)
            io.write_mesh(path, mesh)
            start = time.process_time()
            repaired = OpenMesh(io.read_mesh(path)).close_holes()
            io.write_mesh(path, repaired.mesh)
            print(
                f"{len(mesh.faces):,} triangles: {time.process_time() - start:.2f} s, "
                f"{repaired.closed_hole_count} holes closed, {repaired.open_hole_count} open, "
                f"volume error {repaired.mesh.volume() / volume - 1:+.2%}"
            )
    if "POINTMEND_TEST_DATA" in os.environ:
        data_directory = os.environ["POINTMEND_TEST_DATA"]
        report_large_holes(Path(data_directory, "meshes/scanned/stanford-bunny.obj"))


if __name__ == "__main__":
    main()
