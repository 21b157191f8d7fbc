"""Compare meshes of eight merged views with Open3D's Poisson reconstruction, and time them.

It needs Open3D. POINTMEND_TEST_DATA must hold ``meshes/scanned/stanford-bunny.obj``.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import open3d

import pointmend
from benchmarks.accuracy import compute_chamfer_score, format_scores
from benchmarks.timing import describe_machine, print_header, print_row
from pointmend import io
from pointmend.geometry.scanner import DepthCamera
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh
from pointmend.structures.similarity import build_rotation_matrix

SAMPLE_POINT_COUNT = 100_000
SETTINGS = ((100, 0.0), (100, 0.002), (250, 0.001), (760, 0.001))  # image size, noise
MESH_SETTING = (160, 0.001)
MAX_POISSON_POINT_COUNT = 200_000


def scan_from_eight_views(mesh, image_size, noise, rng):
    """Return the merged points and their directions to the camera, each ``(N, 3)``."""
    camera = DepthCamera(image_size, image_size, focal=2 * image_size, distance=2)
    points = []
    directions = []
    for index in range(8):
        pose = build_rotation_matrix("y", index * np.pi / 4)
        pose = pose @ build_rotation_matrix("x", 0.4 * (-1) ** index)
        points.append(camera.scan_mesh(mesh, pose))
        directions.append(np.tile(pose[:, 2], (len(points[-1]), 1)))
    merged = np.concatenate(points)
    return merged + rng.normal(0, noise, merged.shape), np.concatenate(directions)


def reconstruct_with_poisson(points, directions):
    """Run Open3D's default reconstruction, with normals that face the true cameras."""
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.normals = open3d.utility.Vector3dVector(directions)  # the estimates keep these signs
    cloud.estimate_normals()
    mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, n_threads=1)
    return Mesh(np.array(mesh.vertices), np.array(mesh.triangles))


def print_comparison(model, path, image_size, noise):
    """Scan the mesh at ``path``, and print the scores of itself and of both reconstructions."""
    target = Mesh(*io.read_mesh(path)).normalised()
    rng = np.random.default_rng(0)
    target_points = sample_surface(target, SAMPLE_POINT_COUNT, rng)
    points, directions = scan_from_eight_views(target, image_size, noise, rng)
    start = time.process_time()
    meshes = [target, model.complete_mesh(points)]
    seconds = time.process_time() - start
    if len(points) <= MAX_POISSON_POINT_COUNT:
        meshes.append(reconstruct_with_poisson(points, directions))
    scores = [
        compute_chamfer_score(sample_surface(mesh, SAMPLE_POINT_COUNT, rng), target_points)
        for mesh in meshes
    ]
    name = f"{path.parent.name}/{path.stem}"
    print_row(name, f"{len(points):,}", noise, *format_scores([seconds, *scores]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="a directory of PLY meshes with a test split")
    parser.add_argument("--count", type=int, default=8, help="the number of those meshes")
    options = parser.parse_args()
    model = pointmend.load("default")
    model.complete_mesh(np.random.default_rng(0).random((2000, 3)) * (1, 1, 0))  # warm-up

    print(describe_machine())
    print_header("Mesh", "Points", "Noise", "CPU seconds", "True mesh", "pointmend", "Poisson")
    bunny_path = Path(os.environ["POINTMEND_TEST_DATA"], "meshes", "scanned", "stanford-bunny.obj")
    for setting in SETTINGS:
        print_comparison(model, bunny_path, *setting)
    if options.meshes:
        paths = sorted(options.meshes.glob("test/**/*.ply"))
        for index in np.random.default_rng(0).permutation(len(paths))[: options.count]:
            print_comparison(model, paths[index], *MESH_SETTING)


if __name__ == "__main__":
    main()
