"""Measure the accuracy and the speed of scene segmentation and completion.

Without POINTMEND_TEST_DATA, only generated scenes are scored. With it, that directory must hold
``scenes``, ``kitti``, and the single objects of ``pcn_dev``, ``pairs`` and ``scans``.
"""

import argparse
import json
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import minimum_filter

import pointmend
from benchmarks.accuracy import TARGET_POINT_COUNT, compute_chamfer_score
from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import inference, io
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import Completer
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.segmentation import VoxelizedPoints
from pointmend.inference.scene.segments import Segment
from pointmend.structures import Mesh, PointCloud
from pointmend.synthetic.scenes import (
    best_matches,
    heap_scene,
    room_scene,
    street_scene,
    table_scene,
)

MIN_IOU = 0.7  # for an object to count as detected
FIRST_SEED = 1000  # the thresholds were tuned on seeds below 100
LABELED_FRAMES = ("osd_8", "osd_36", "osd_47", "ycbv_1")
TABLE_LABEL = 1  # in those frames
FLOOR_CLASS = 2  # in the NYU40 classes


def load_labeled_frame(directory: Path) -> tuple[PointCloud, np.ndarray]:
    """Return the cloud of a real depth frame and its true labels, ``(N,)``."""
    cloud = io.read_depth(directory / "depth.png", mask=directory / "label.png")
    labels = cloud.attributes.pop("label")
    return cloud, labels * (labels > TABLE_LABEL)


def load_labeled_room(directory: Path) -> tuple[PointCloud, np.ndarray]:
    """Return the cloud of a ScanNet room and its true labels, ``(N,)``."""
    cloud = io.read_cloud(next(directory.glob("*.ply")))
    classes = np.load(directory / "labels.npz")["nyu40"]
    entries = json.loads((directory / "objects.json").read_text())["objects"]
    boxes = io.read_boxes(directory / "objects.json")
    labels = np.zeros(len(cloud), int)
    for label, (entry, box) in enumerate(zip(entries, boxes, strict=True), 1):
        labels[(classes == entry["nyu40"]) & box.contains(cloud.points, 0.02)] = label
    return cloud, labels


def label_connected_components(context: SceneContext) -> np.ndarray:
    """Label the connected components of the foreground, ``(N,)``, as a baseline."""
    voxelized = VoxelizedPoints(context, context.foreground_indices)
    surfels = voxelized.surfels
    segments = [Segment(surfels, voxelized.heights, each) for each in surfels.find_components()]
    labels = np.zeros(len(context.cloud), int)
    for label, indices in enumerate(voxelized.assign_points(segments), 1):
        labels[indices] = label
    return labels


def list_detections(true_labels: np.ndarray, labels: np.ndarray) -> list[bool]:
    """Return for each true object whether a predicted one reaches ``MIN_IOU``."""
    return [iou >= MIN_IOU for _, iou in best_matches(true_labels, labels).values()]


def report_segmentation(data_directory: Path | None, table_count: int) -> None:
    """Print the recall of scene detection and of segmentation for each set of scenes."""
    seeds = range(FIRST_SEED, FIRST_SEED + table_count)
    scene_sets = {
        "Generated tables": (table_scene(seed, 3 + seed % 5)[:2] for seed in seeds),
        "Generated bins": (
            heap_scene(seed, 10 + seed % 10)[:2] for seed in seeds[: table_count // 4]
        ),
        "Generated rooms": (room_scene(seed)[:2] for seed in seeds[: table_count // 2]),
        "Generated streets": (street_scene(seed)[:2] for seed in seeds[: table_count // 4]),
    }
    if data_directory:
        directory = data_directory / "scenes"
        scene_sets["Real tables"] = (
            load_labeled_frame(directory / name) for name in LABELED_FRAMES
        )
        scene_sets["A real room"] = [load_labeled_room(directory / "scannet_room")]
    print_header("Scenes", "Classified as scenes", "Objects", "Recall", "Baseline recall")
    for name, scenes in scene_sets.items():
        is_scene = []
        detections = []
        baseline_detections = []
        for cloud, true_labels in scenes:
            segmentation = inference.find_scene(cloud)
            is_scene.append(segmentation is not None)
            segmentation = segmentation or inference.segment(cloud)
            baseline_labels = label_connected_components(segmentation.survey)
            detections += list_detections(true_labels, segmentation.labels)
            baseline_detections += list_detections(true_labels, baseline_labels)
        recalls = [f"{np.mean(hits):.0%}" for hits in (detections, baseline_detections)]
        print_row(name, f"{sum(is_scene)} of {len(is_scene)}", len(detections), *recalls)


def report_false_scenes(data_directory: Path) -> None:
    """Print the real single objects that are classified as scenes."""
    paths = [
        path
        for name in ("pcn_dev", "pairs", "scans")
        for path in data_directory.glob(f"{name}/**/*.p??")
    ]
    names = [path.name for path in paths if inference.find_scene(io.read_cloud(path))]
    print(f"\nSingle objects classified as scenes: {len(names)} of {len(paths)}", *names)


def compute_object_errors(
    result: PointCloud, true_labels: np.ndarray, meshes: dict[int, Mesh]
) -> list[float]:
    """Return the CD-L1, in millimeters, of the best match of each true object that has one."""
    labels = result.attributes["object"]
    rng = np.random.default_rng(0)
    errors = []
    for true_label, (label, _) in best_matches(true_labels, labels[: len(true_labels)]).items():
        if label:
            target = sample_surface(meshes[true_label], TARGET_POINT_COUNT, rng)
            errors.append(compute_chamfer_score(result.points[labels == label], target))
    return errors


def report_ycb_video(model: Completer, data_directory: Path) -> None:
    """Compare completing a YCB-Video frame with completing its exactly segmented objects."""
    directory = data_directory / "scenes/ycbv_1"
    pairs_directory = data_directory / "pairs/ycbv"
    entries = json.loads((directory / "objects.json").read_text())["objects"]
    meshes = {}
    reference_errors = []
    for entry in sorted(entries, key=lambda entry: entry["label"]):
        vertices, faces = io.read_mesh(directory / entry["mesh"])
        pose = np.array(entry["model_to_camera"])
        meshes[entry["label"]] = Mesh(vertices @ pose[:3, :3].T + pose[:3, 3], faces)
        file_name = f"1_{entry['name']}.ply"
        scan = io.read_points(pairs_directory / "partial" / file_name)
        target = io.read_points(pairs_directory / "complete" / file_name)
        reference_errors.append(compute_chamfer_score(model.complete(scan, up="y"), target))

    cloud, true_labels = load_labeled_frame(directory)
    rows = {"Exactly segmented objects": reference_errors}
    for name, labels in (("The depth image alone", "auto"), ("With its mask", true_labels)):
        result = model.complete_scene(cloud, labels=labels)
        rows[name] = compute_object_errors(result, true_labels, meshes)
    print_header("ycbv_1, CD-L1 in mm", "Each object", "Mean", "Relative to the first row")
    for name, errors in rows.items():
        values = ", ".join(f"{error:.2f}" for error in errors)
        change = np.mean(errors) / np.mean(reference_errors) - 1
        print_row(name, values, f"{np.mean(errors):.2f}", f"{change:+.0%}")


def report_floor_contact(model: Completer, data_directory: Path) -> None:
    """Print how many completed objects of the real room end at its floor."""
    directory = data_directory / "scenes/scannet_room"
    cloud, true_labels = load_labeled_room(directory)
    floor = cloud.points[np.load(directory / "labels.npz")["nyu40"] == FLOOR_CLASS]
    result = model.complete_scene(cloud)
    labels = result.attributes["object"]
    matches = best_matches(true_labels, labels[: len(true_labels)])
    count = 0
    for label, iou in matches.values():
        points = result.points[labels == label]
        lowest = points[points[:, 2].argmin()]
        nearby_floor = floor[np.linalg.norm(floor[:, :2] - lowest[:2], axis=1).argsort()[:50]]
        count += iou >= MIN_IOU and abs(lowest[2] - np.median(nearby_floor[:, 2])) < 0.03
    print(f"\nscannet_room: {count} of {len(matches)} are detected, and within 3 cm of the floor")


def report_generated_tables(model: Completer, table_count: int) -> None:
    """Score against the true shapes, the true table and the depth image, not the estimated ones."""
    errors_before = []
    errors_after = []
    is_below_table = []
    is_exposed = []
    for seed in range(FIRST_SEED, FIRST_SEED + table_count):
        cloud, true_labels, meshes, up, depth = table_scene(seed)
        meshes_by_label = dict(enumerate(meshes, 1))
        result = model.complete_scene(cloud)
        measured = PointCloud(cloud.points, {"object": result.attributes["object"][: len(cloud)]})
        errors_before += compute_object_errors(measured, true_labels, meshes_by_label)
        errors_after += compute_object_errors(result, true_labels, meshes_by_label)

        filled = result.points[len(cloud) :]
        table_height = min((mesh.vertices @ up).min() for mesh in meshes)
        is_below_table.append(filled @ up < table_height - 0.005)
        height, width = depth.shape
        columns, rows = np.rint(cloud.camera.project(filled)).astype(int)
        min_depths = minimum_filter(np.pad(depth, 1), 3) / 1000
        observed_depths = min_depths[(rows + 1).clip(0, height), (columns + 1).clip(0, width)]
        is_exposed.append(filled[:, 2] < observed_depths - 0.01)
    print(
        f"\n{len(errors_after)} generated objects: CD-L1 {np.mean(errors_before):.2f} mm as "
        f"measured, and {np.mean(errors_after):.2f} mm completed. Of the filled points, "
        f"{np.concatenate(is_below_table).mean():.3%} lie over 5 mm below the table, and "
        f"{np.concatenate(is_exposed).mean():.3%} over 1 cm in front of the observed surface."
    )


def report_speed(model: Completer, data_directory: Path | None) -> None:
    """Print the time to segment and to complete each scene."""
    clouds = {
        "A generated frame": table_scene(FIRST_SEED).cloud,
        "A generated lidar scan": street_scene(FIRST_SEED).cloud,
        "Ten times as dense": street_scene(FIRST_SEED, points=1_200_000).cloud,
    }
    if data_directory:
        clouds["osd_47"] = io.read_depth(data_directory / "scenes/osd_47/depth.png")
        kitti_path = data_directory / "kitti/object/training/velodyne/000002.bin"
        clouds["KITTI 000002"] = io.read_cloud(kitti_path)
    print_header("Scene", "Points", "Objects", "Segment, CPU s", "Complete, CPU s")
    for name, cloud in clouds.items():
        segment = partial(inference.segment, cloud)
        complete = partial(model.complete_scene, cloud)
        durations = (
            measure_seconds(segment, clock=time.process_time),
            measure_seconds(complete, clock=time.process_time),
        )
        cells = [f"{seconds:.2f}" for seconds in durations]
        print_row(name, f"{len(cloud):,}", len(segment().objects), *cells)
    print(f"\n{describe_machine()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="default")
    parser.add_argument("--scenes", type=int, default=40, help="number of generated table scenes")
    parser.add_argument("--only", choices=("segmentation", "accuracy", "speed"))
    options = parser.parse_args()
    data_path = os.environ.get("POINTMEND_TEST_DATA")
    data_directory = Path(data_path) if data_path else None
    model = pointmend.load(options.model)
    if options.only in (None, "segmentation"):
        report_segmentation(data_directory, options.scenes)
        if data_directory:
            report_false_scenes(data_directory)
    if options.only in (None, "accuracy"):
        report_generated_tables(model, max(options.scenes // 4, 1))
        if data_directory:
            report_ycb_video(model, data_directory)
            report_floor_contact(model, data_directory)
    if options.only in (None, "speed"):
        report_speed(model, data_directory)


if __name__ == "__main__":
    main()
