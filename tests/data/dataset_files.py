"""Writers of tiny datasets, in the byte formats that each dataset's own tools produce.

Every point of shape ``i`` has ``x = i / 100``, so that a test can tell which cloud it received.
"""

import json
import os
import time

import h5py
import lmdb
import msgpack
import numpy as np
import trimesh

from pointmend import io
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures.box import Box
from pointmend.synthetic import generate_shape

PCN_SHAPES = [("02691156", "a-1"), ("02691156", "b"), ("03001627", "b")]  # one id, two categories
PCN_NOVEL_SHAPES = [("03467517", "g")]
SHAPENET_PART_LABELS = np.repeat([0, 3, 4], 4)  # airplanes, cars and chairs
MVP_VIEW_COUNT = 26
KITTI_CAR = sample_surface(generate_shape("car", 0), 600, np.random.default_rng(0)).astype(float)


def make_cloud(shape_index, point_count, dtype="f4"):
    """Return seeded points, ``(point_count, 3)``, whose x coordinate encodes ``shape_index``."""
    points = np.random.default_rng([shape_index, point_count]).uniform(-0.4, 0.4, (point_count, 3))
    points[:, 0] = shape_index / 100
    return points.astype(dtype)


def write_file(path, contents):
    """Write text or bytes, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def write_hdf5(path, **arrays):
    """Write each array as a dataset, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_lmdb(path, records):
    """Write serialized records under tensorpack's keys."""
    keys = [b"%08d" % index for index in range(len(records))]
    with (
        lmdb.open(str(path), subdir=False, lock=False) as environment,
        environment.begin(write=True) as transaction,
    ):
        for key, record in zip(keys, records, strict=True):
            transaction.put(key, record)
        transaction.put(b"__keys__", msgpack.packb(keys))


def replace_keeping_mtime(path, contents):
    """Change a file's bytes, but neither its size nor its modification time."""
    status = path.stat()
    assert len(contents) == status.st_size
    assert contents != path.read_bytes()
    time.sleep(0.02)  # longer than a tick of the file system's clock
    path.write_bytes(contents)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _format_rows(points):
    return "".join(" ".join(f"{value:.9g}" for value in row) + "\n" for row in points)


def _encode_ascii_pcd(points):
    return (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\n"
        f"TYPE F F F\nCOUNT 1 1 1\nWIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {len(points)}\nDATA ascii\n{_format_rows(points)}"
    )


def _encode_binary_ply(points):
    fields = "".join(f"property double {axis}\n" for axis in "xyz")
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{fields}end_header\n"
    )
    return header.encode() + points.astype("<f8").tobytes()


def _encode_msgpack_array(array):
    return {b"nd": True, b"type": array.dtype.str, b"shape": array.shape, b"data": array.tobytes()}


def _format_shape_list(shapes):
    return "".join(f"{synset}/{shape_id}\n" for synset, shape_id in shapes)


def _write_pcn_split(directory, view_count, suffix, scan_pattern, shapes=PCN_SHAPES):
    """Write targets of 20 points, and scans of ``5 + view`` points."""
    encode = _encode_ascii_pcd if suffix == "pcd" else _encode_binary_ply
    for index, (synset, shape_id) in enumerate(shapes):
        complete_path = directory / "complete" / synset / f"{shape_id}.{suffix}"
        write_file(complete_path, encode(make_cloud(index, 20)))
        for view in range(view_count):
            scan_name = f"{scan_pattern.format(shape_id, view)}.{suffix}"
            scan_path = directory / "partial" / synset / scan_name
            write_file(scan_path, encode(make_cloud(index, 5 + view)))


def _write_pcn_lists(root):
    for split in ("train", "valid", "test"):
        write_file(root / f"{split}.list", _format_shape_list(PCN_SHAPES))
    write_file(root / "test_novel.list", _format_shape_list(PCN_NOVEL_SHAPES))


def write_pcn_original(root, record_name="{synset}_{shape_id}"):
    """Write PCN's original release: LMDB files, and PCD files for testing."""
    _write_pcn_lists(root)
    for split, view_count in (("train", 8), ("valid", 1)):
        records = [
            [
                record_name.format(synset=synset, shape_id=shape_id, view=view),
                _encode_msgpack_array(make_cloud(index, 5 + view, "f8")),
                _encode_msgpack_array(make_cloud(index, 20)) | {b"kind": b""},
            ]
            for index, (synset, shape_id) in enumerate(PCN_SHAPES)
            for view in range(view_count)
        ]
        write_lmdb(root / f"{split}.lmdb", [msgpack.packb(record) for record in records])
    _write_pcn_split(root / "test", 1, "pcd", "{}")
    _write_pcn_split(root / "test_novel", 1, "pcd", "{}", PCN_NOVEL_SHAPES)


def write_pcn_original_with_view_suffixes(root):
    """Write PCN's original release, with record names that end in the view."""
    write_pcn_original(root, "{synset}_{shape_id}_{view}")


def write_pcn_shapenet_completion(root):
    """Write PCN in GRNet's layout, with a directory of scans for each shape."""
    for split, view_count in (("train", 8), ("val", 1), ("test", 1)):
        _write_pcn_split(root / split, view_count, "pcd", "{}/{:02}")


def write_pcn_ply(root):
    """Write PCN's PLY release."""
    _write_pcn_lists(root)
    _write_pcn_split(root / "train", 8, "ply", "{}_{}")
    for split in ("valid", "test"):
        _write_pcn_split(root / split, 1, "ply", "{}")
    _write_pcn_split(root / "test_novel", 1, "ply", "{}", PCN_NOVEL_SHAPES)


def write_completion3d(root):
    """Write Completion3D, with two test scans that have no targets."""
    write_file(root / "synsetoffset2category.txt", "plane 02691156\nchair 03001627\n")
    for split in ("train", "val"):
        write_file(root / f"{split}.list", _format_shape_list(PCN_SHAPES))
        for index, (synset, shape_id) in enumerate(PCN_SHAPES):
            for subdirectory in ("partial", "gt"):
                path = root / split / subdirectory / synset / f"{shape_id}.h5"
                write_hdf5(path, data=make_cloud(index, 2048, "f8"))
    write_file(root / "test.list", "all/0000\nall/0002\n")
    for index in (0, 2):
        write_hdf5(root / "test/partial/all" / f"{index:04}.h5", data=make_cloud(index, 2048, "f8"))


def _make_mvp_arrays(indices, prefix=""):
    """Return the input and the target datasets. Shapes 0 to 2 are airplanes, and 3 to 5 beds."""
    scans = np.stack([make_cloud(index, MVP_VIEW_COUNT * 32) for index in indices])
    inputs = {
        f"{prefix}incomplete_pcds": scans.reshape(-1, 32, 3),
        f"{prefix}labels": np.repeat(indices, MVP_VIEW_COUNT) // 3 * 8,
    }
    targets = {f"{prefix}complete_pcds": np.stack([make_cloud(index, 64) for index in indices])}
    return inputs, targets


def write_mvp_benchmark(root):
    """Write MVP's benchmark files, which hold scans and targets together."""
    for split in ("Train", "Test"):
        inputs, targets = _make_mvp_arrays(range(6))
        write_hdf5(root / f"MVP_{split}_CP.h5", **inputs, **targets)


def write_mvp_older_release(root):
    """Write MVP's older files, with the novel categories under separate keys."""
    for split in ("train", "test"):
        inputs, targets = _make_mvp_arrays(range(3))
        novel_inputs, novel_targets = _make_mvp_arrays(range(3, 6), "novel_")
        write_hdf5(root / f"mvp_{split}_input.h5", **inputs, **novel_inputs)
        write_hdf5(root / f"mvp_{split}_gt_2048pts.h5", **targets, **novel_targets)


def write_shapenet55(root):
    """Write six shapes of ShapeNet-55, of which the last two are of an unseen category."""
    names = [f"{'02691156' if index < 4 else '02747177'}-id-{index}.npy" for index in range(6)]
    (root / "shapenet_pc").mkdir(parents=True)
    for index, name in enumerate(names):
        np.save(root / "shapenet_pc" / name, np.random.default_rng(index).random((8192, 3)) * 7)
    split_lists = {
        "55/train": names[:3],
        "55/test": names[3:],
        "34/train": names[:3],
        "34/test": names[3:4],
        "Unseen21/test": names[4:],
    }
    for list_name, members in split_lists.items():
        write_file(root / f"ShapeNet-{list_name}.txt", "\n".join(members) + "\n")


def write_projected_shapenet(root):
    """Write the shapes of ``write_shapenet55``, with 16 scans each of ``5 + view`` points."""
    write_shapenet55(root)
    for list_path in list(root.glob("ShapeNet-*/*.txt")):
        lines = "".join(f"shapenet_pc/{name}\n" for name in list_path.read_text().split())
        write_file(root / f"Projected_{list_path.parent.name}_noise" / list_path.name, lines)
    for index in range(6):
        synset, _, shape_id = next(root.glob(f"shapenet_pc/*-{index}.npy")).stem.partition("-")
        for view in range(16):
            path = root / "projected_partial_noise" / synset / shape_id / f"models/{view}.pcd"
            write_file(path, _encode_ascii_pcd(make_cloud(index, 5 + view)))


def _make_shapenet_part_clouds():
    return np.random.default_rng(0).uniform(-0.28, 0.28, (12, 2048, 3)).astype("f4")


def write_shapenet12_release(root):
    """Write VE-PCN's files. Their edge points are those with x > 0.25."""
    points = _make_shapenet_part_clouds()
    for split in ("train2", "test2"):
        write_hdf5(
            root / f"shapenetcore_partanno_segmentation_benchmark_v0_{split}_edge_200_5.000000.h5",
            complete_pcds=points,
            complete_pcds_16384=np.tile(points, (1, 8, 1)),
            labels=SHAPENET_PART_LABELS,
            edge_labels=(points[..., 0] > 0.25).astype("i4"),
        )


def write_shapenet_part_hdf5(root):
    """Write ShapeNet-part as ``ply_data_*.h5`` files."""
    for split in ("train0", "train1", "val0", "test0"):
        write_hdf5(
            root / "hdf5_data" / f"ply_data_{split}.h5",
            data=_make_shapenet_part_clouds() * 2,
            label=SHAPENET_PART_LABELS[:, None].astype("u1"),
            pid=np.ones((12, 2048)),
        )


def write_shapenet_part_pts(root):
    """Write ShapeNet-part as ``.pts`` files with JSON split lists."""
    root = root / "shapenetcore_partanno_segmentation_benchmark_v0"
    point_counts = {"02691156": 1500, "02958343": 2600, "03001627": 2100}
    for split in ("train", "val", "test"):
        listed = json.dumps([f"shape_data/{synset}/{split}" for synset in point_counts])
        write_file(root / "train_test_split" / f"shuffled_{split}_file_list.json", listed)
        for synset, point_count in point_counts.items():
            points = np.random.default_rng(point_count).random((point_count, 3))
            write_file(root / synset / "points" / f"{split}.pts", _format_rows(points))


def write_chair_meshes(directory, count=5):
    """Write ``0.obj``, ``1.off`` and so on, cycling through the formats, far from unit scale."""
    directory.mkdir(parents=True)
    for index in range(count):
        suffix = io.MESH_FORMATS[index % len(io.MESH_FORMATS)]
        mesh = generate_shape("chair", index).scaled(900).moved(50)
        trimesh.Trimesh(*mesh).export(directory / f"{index}{suffix}")


def make_kitti_box(track, frame):
    """Return the box of car ``track`` in ``frame`` of ``write_kitti_drive``."""
    center = np.array([10.0 + frame, 8.0 * track, -0.7])
    return Box(center, np.array([4.4, 2.2, 2.0]), 0.5 + 0.01 * frame)


def encode_kitti_frame(points):
    """Encode points, ``(N, 3)``, as a Velodyne ``.bin`` file with an arbitrary intensity."""
    return np.c_[points, points[:, 0]].astype("<f4").tobytes()


def _format_kitti_tracklet(object_type, track, frames, truncations):
    poses = ""
    for frame, truncation in zip(frames, truncations, strict=True):
        box = make_kitti_box(track, frame)
        poses += (
            f"<item><tx>{box.centre[0]}</tx><ty>{box.centre[1]}</ty><tz>-1.7</tz><rz>{box.yaw}</rz>"
            f"<truncation>{truncation}</truncation></item>"
        )
    return (
        f"<item><objectType>{object_type}</objectType><h>2.0</h><w>2.2</w><l>4.4</l>"
        f"<first_frame>{frames[0]}</first_frame><poses><count>1</count>{poses}</poses></item>"
    )


def write_kitti_drive(root):
    """Write a raw drive. Car 0 is in frames 0 to 2 and car 1 in frames 1 to 3, so the index of
    car 1 within a frame changes."""
    drive_directory = root / "2011_09_26" / "2011_09_26_drive_0001_sync"
    tracklets = [
        _format_kitti_tracklet("Car", 0, range(4), (0, 1, 0, 2)),
        _format_kitti_tracklet("Car", 1, (1, 2, 3), (0, 0, 0)),
        _format_kitti_tracklet("Van", 0, (0,), (0,)),
        _format_kitti_tracklet("Car", 5, (0,), (0,)),  # its box is empty
    ]
    xml = f"<!DOCTYPE boost><boost><tracklets>{''.join(tracklets)}</tracklets></boost>"
    write_file(drive_directory / "tracklet_labels.xml", xml)
    for frame in range(4):
        points = np.concatenate([make_kitti_box(track, frame).leave(KITTI_CAR) for track in (0, 1)])
        frame_path = drive_directory / f"velodyne_points/data/{frame:010}.bin"
        write_file(frame_path, encode_kitti_frame(points))
