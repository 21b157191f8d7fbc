"""Score ``complete`` on real scans with added outliers, as CD-L1 x 1,000.

POINTMEND_TEST_DATA must hold what ``benchmarks.accuracy`` needs, and ``scenes/ycbv_1``. The added
rows stay in the output as measured points, so they are removed from it before it is scored.
"""

import argparse
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.image import imread
from scipy.ndimage import binary_dilation

import pointmend
from benchmarks.accuracy import (
    TARGET_POINT_COUNT,
    compute_chamfer_score,
    format_scores,
    iterate_pcn_pairs,
)
from benchmarks.timing import print_header, print_row
from pointmend import io
from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh


def sample_directions(rng, count):
    """Sample uniformly distributed unit vectors, ``(count, 3)``."""
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


# Each generator takes a scan whose box is centered and has a diagonal of 1, and returns new rows.


def sample_isolated_points(scan, rng, count, min_radius, max_radius):
    """Sample points in a spherical shell around the center."""
    return sample_directions(rng, count) * rng.uniform(min_radius, max_radius, (count, 1))


def sample_flying_pixels(scan, rng, count=0, fraction=0.0, max_depth=0.8):
    """Sample pixels whose depth is mixed with the background's, so that they trail the object."""
    count += round(fraction * len(scan))
    origins = rng.choice(scan, count)
    return origins + sample_directions(rng, 1) * rng.uniform(0, max_depth, (count, 1))


def sample_uniform_noise(scan, rng, fraction, half_width):
    """Sample points in a cube around the center."""
    return rng.uniform(-half_width, half_width, (max(1, round(fraction * len(scan))), 3))


def sample_cluster(scan, rng, fraction, distance):
    """Sample a tight cluster at a distance from the center."""
    center = distance * sample_directions(rng, 1)
    return center + rng.normal(0, 0.02, (max(2, round(fraction * len(scan))), 3))


def sample_no_data_rows(scan, rng, fraction, columns):
    """Sample rows of the scan, with a no-data value in some columns."""
    rows = rng.choice(scan, round(fraction * len(scan)))
    rows[:, columns] = -9999
    return rows


def sample_padding(scan, rng, distance):
    """Repeat one point, at a distance from the last row."""
    return np.repeat(scan[-1:] + distance * sample_directions(rng, 1), 8 * len(scan), 0)


OUTLIER_GENERATORS = {
    "1 outlier, 0.6 to 1 from the center": partial(
        sample_isolated_points, count=1, min_radius=0.6, max_radius=1
    ),
    "5 outliers, 0.6 to 1": partial(sample_isolated_points, count=5, min_radius=0.6, max_radius=1),
    "5 outliers, 0.2 to 0.6": partial(
        sample_isolated_points, count=5, min_radius=0.2, max_radius=0.6
    ),
    "10 flying pixels, up to 0.8 behind": partial(sample_flying_pixels, count=10),
    "3% flying pixels, up to 0.8 behind": partial(sample_flying_pixels, fraction=0.03),
    "1% flying pixels, up to 0.3 behind": partial(
        sample_flying_pixels, fraction=0.01, max_depth=0.3
    ),
    "3% uniform noise within 5": partial(sample_uniform_noise, fraction=0.03, half_width=5),
    "3% uniform noise within 1": partial(sample_uniform_noise, fraction=0.03, half_width=1),
    "20% uniform noise within 2": partial(sample_uniform_noise, fraction=0.2, half_width=2),
    "A cluster of 2%, 1 away": partial(sample_cluster, fraction=0.02, distance=1),
    "A cluster of 10%, 2 away": partial(sample_cluster, fraction=0.1, distance=2),
    "5% rows of -9999": partial(sample_no_data_rows, fraction=0.05, columns=[0, 1, 2]),
    "30% rows with a height of -9999": partial(sample_no_data_rows, fraction=0.3, columns=[1]),
    "Padding by the last row": partial(sample_padding, distance=0),
    "Padding by a row 1 away": partial(sample_padding, distance=1),
}


def add_outliers(scan, generator, rng):
    """Append the rows of one of ``OUTLIER_GENERATORS`` to a scan in any frame."""
    frame = compute_box_frame(scan)
    outliers = frame.leave(generator(frame.enter(scan), rng))
    return np.concatenate([scan, outliers], dtype=scan.dtype)


def score_completion(model, clean_scan, input_scan, target):
    """Complete ``input_scan``, and score its filled points together with ``clean_scan``."""
    points, measured = model.complete_marked(input_scan)
    return compute_chamfer_score(np.concatenate([clean_scan, points[~measured]]), target)


def iterate_score_ratios(model, pairs, seed_count, generators=OUTLIER_GENERATORS):
    """Yield each generator's name, and for each seed its mean score over that of clean scans."""
    clean_score = np.mean([score_completion(model, scan, scan, target) for scan, target in pairs])
    for name, generator in generators.items():
        ratios = []
        for seed in range(seed_count):
            rng = np.random.default_rng(seed)
            scores = [
                score_completion(model, scan, add_outliers(scan, generator, rng), target)
                for scan, target in pairs
            ]
            ratios.append(np.mean(scores) / clean_score)
        yield name, ratios


def iterate_masked_objects(data_directory, dilation):
    """Yield the name, the scan and the target cloud of each object in a YCB-Video depth frame.

    A scan is cut out by the object's label mask, dilated by ``dilation`` pixels. The clouds are in
    meters, with the table's normal along y.
    """
    directory = Path(data_directory, "scenes", "ycbv_1")
    camera = json.loads((directory / "camera.json").read_text())
    scene = json.loads((directory / "objects.json").read_text())
    depth = imread(directory / "depth.png") * 65535 / camera["depth_units_per_metre"]
    labels = (imread(directory / "label.png") * 255).round()
    v, u = np.indices(depth.shape)
    ray_x = (u - camera["cx"]) / camera["fx"]
    ray_y = (v - camera["cy"]) / camera["fy"]
    rays = np.stack([ray_x, ray_y, np.ones(u.shape)], -1)
    up = np.array(scene["table_normal"])
    side = np.cross(up, (0, 0, 1)) / np.hypot(*up[:2])
    camera_to_table = np.stack([side, up, np.cross(side, up)], 1)
    for annotation in scene["objects"]:
        mask = labels == annotation["label"]
        if dilation:
            mask = binary_dilation(mask, iterations=dilation)
        mask &= depth > 0
        scan = rays[mask] * depth[mask, None]
        mesh = Mesh(*io.read_mesh(directory / annotation["mesh"]))
        pose = np.array(annotation["model_to_camera"])
        target = sample_surface(mesh, TARGET_POINT_COUNT, np.random.default_rng(0))
        target = target @ pose[:3, :3].T + pose[:3, 3]
        yield annotation["name"], scan @ camera_to_table, target @ camera_to_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="default")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    data_directory = os.environ["POINTMEND_TEST_DATA"]
    model = pointmend.load(options.model)

    rng = np.random.default_rng(0)
    pairs = [(scan, target) for _, scan, target in iterate_pcn_pairs(data_directory)]
    sparse_pairs = [(rng.permutation(scan)[:100], target) for scan, target in pairs]
    print_header("Added, in units of the scan's box diagonal", "Whole scans", "100 points of each")
    for (name, ratios), (_, sparse_ratios) in zip(
        iterate_score_ratios(model, pairs, options.seeds),
        iterate_score_ratios(model, sparse_pairs, options.seeds),
        strict=True,
    ):
        print_row(name, f"{max(ratios) - 1:+.1%}", f"{max(sparse_ratios) - 1:+.1%}")

    print_header("Object", "Its mask (mm)", "Dilated by 1 pixel", "Dilated by 3")
    objects = [iterate_masked_objects(data_directory, dilation) for dilation in (0, 1, 3)]
    for variants in zip(*objects, strict=True):
        name, clean_scan, target = variants[0]
        scores = [score_completion(model, clean_scan, scan, target) for _, scan, _ in variants]
        print_row(name, *format_scores(scores))


if __name__ == "__main__":
    main()
