"""Time every DataModule in samples a second, on generated stand-ins for the real downloads.

The stand-ins have the real layouts and cloud sizes, but few shapes, so the operating system caches
their files. Samples are those of MendNet's training: 2,048 input points, at most 8,192 target
points, and its extras where a dataset has them.
"""

import math
import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import h5py
import lmdb
import msgpack
import numpy as np
import trimesh
from torch.utils.data import DataLoader

from benchmarks.timing import describe_machine, print_header, print_row
from pointmend import data, io
from pointmend.data.batch import collate_samples
from pointmend.data.parallel import count_usable_cores, get_worker_options
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures.box import Box
from pointmend.synthetic import generate_shape

BATCH_SIZE = 8
TARGET_POINTS = 8192
EXTRAS = ("queries", "inside", "viewpoint", "support")
MIN_BATCHES_PER_WORKER = 16
CHAIR_SYNSET = "03001627"
SHAPENET_PART_CHAIR_LABEL = 4
PCN_VIEW_COUNT = 8
PCN_SCAN_POINTS = 1200
PROJECTED_VIEW_COUNT = 16
MVP_VIEW_COUNT = 26
KITTI_SCAN_POINTS = 440


def sample_chairs(shape_count: int, point_count: int) -> np.ndarray:
    """Sample generated chairs: ``(shape_count, point_count, 3)``."""
    rng = np.random.default_rng(0)
    meshes = (generate_shape("chair", seed) for seed in range(shape_count))
    return np.stack([sample_surface(mesh, point_count, rng) for mesh in meshes])


def write_hdf5(path: Path, **arrays: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def build_generated(root: Path, shape_count: int) -> data.CompletionDataModule:
    return data.GeneratedDataModule(shape_count)


def build_varied(root: Path, shape_count: int) -> data.CompletionDataModule:
    return data.VariedDataModule(4096, all_views=False)  # its shapes need no set-up


def build_meshes(root: Path, shape_count: int) -> data.CompletionDataModule:
    (root / "train").mkdir()
    for seed in range(shape_count):
        # Subdivided to a few thousand faces, like a decimated scan.
        mesh = trimesh.Trimesh(*generate_shape("chair", seed)).subdivide()
        mesh.export(root / f"train/{seed}.ply")
    return data.MeshDataModule(root, draws=4096)


def build_mixed(root: Path, shape_count: int) -> data.CompletionDataModule:
    parts = {"generated": data.VariedDataModule(4096, views=1)}
    return data.MixedDataModule(parts | {"meshes": build_meshes(root, shape_count)})


def write_pcn_files(root: Path, shape_count: int) -> None:
    for index, cloud in enumerate(sample_chairs(shape_count, 16384)):
        io.write_points(root / f"train/complete/{CHAIR_SYNSET}/{index}.pcd", cloud)
        for view in range(PCN_VIEW_COUNT):
            path = root / f"train/partial/{CHAIR_SYNSET}/{index}/{view:02}.pcd"
            io.write_points(path, cloud[:PCN_SCAN_POINTS])


def build_pcn(root: Path, shape_count: int) -> data.CompletionDataModule:
    write_pcn_files(root, shape_count)
    return data.PCNDataModule(root)


def build_folder(root: Path, shape_count: int) -> data.CompletionDataModule:
    write_pcn_files(root, shape_count)
    return data.FolderDataModule(root)


def encode_msgpack_array(array: np.ndarray) -> dict[bytes, object]:
    return {b"nd": True, b"type": array.dtype.str, b"shape": array.shape, b"data": array.tobytes()}


def build_pcn_lmdb(root: Path, shape_count: int) -> data.CompletionDataModule:
    records = [
        [f"{CHAIR_SYNSET}_{index}", *map(encode_msgpack_array, (cloud[:PCN_SCAN_POINTS], cloud))]
        for index, cloud in enumerate(sample_chairs(shape_count, 16384).astype(float))
        for _ in range(PCN_VIEW_COUNT)
    ]
    keys = [b"%08d" % index for index in range(len(records))]
    path = str(root / "train.lmdb")
    with (
        lmdb.open(path, (len(records) + 1) << 20, subdir=False, lock=False) as environment,
        environment.begin(write=True) as transaction,
    ):
        for key, record in zip(keys, records, strict=True):
            transaction.put(key, msgpack.packb(record))
        transaction.put(b"__keys__", msgpack.packb(keys))
    return data.PCNDataModule(root)


def build_shapenet12(root: Path, shape_count: int) -> data.CompletionDataModule:
    labels = np.full(shape_count, SHAPENET_PART_CHAIR_LABEL)
    clouds = sample_chairs(shape_count, 2048)
    write_hdf5(root / "shapenet_train2_edge_200.h5", complete_pcds=clouds, labels=labels)
    return data.ShapeNet12DataModule(root)


def build_completion3d(root: Path, shape_count: int) -> data.CompletionDataModule:
    write_lines(root / "train.list", [f"{CHAIR_SYNSET}/{index}" for index in range(shape_count)])
    for index, cloud in enumerate(sample_chairs(shape_count, 2048).astype(float)):
        for subdirectory in ("partial", "gt"):
            write_hdf5(root / f"train/{subdirectory}/{CHAIR_SYNSET}/{index}.h5", data=cloud)
    return data.Completion3DDataModule(root)


def build_shapenet55(root: Path, shape_count: int) -> data.CompletionDataModule:
    names = [f"{CHAIR_SYNSET}-{index}.npy" for index in range(shape_count)]
    write_lines(root / "ShapeNet-55/train.txt", names)
    for name, cloud in zip(names, sample_chairs(shape_count, 8192), strict=True):
        io.write_points(root / "shapenet_pc" / name, cloud)
    return data.ShapeNet55DataModule(root)


def build_projected_shapenet(root: Path, shape_count: int) -> data.CompletionDataModule:
    names = [f"shapenet_pc/{CHAIR_SYNSET}-{index}.npy" for index in range(shape_count)]
    write_lines(root / "Projected_ShapeNet-55_noise/train.txt", names)
    for index, cloud in enumerate(sample_chairs(shape_count, 8192)):
        io.write_points(root / names[index], cloud)
        for view in range(PROJECTED_VIEW_COUNT):
            path = root / f"projected_partial_noise/{CHAIR_SYNSET}/{index}/models/{view}.pcd"
            io.write_points(path, cloud[:PCN_SCAN_POINTS])
    return data.ProjectedShapeNetDataModule(root)


def build_mvp(root: Path, shape_count: int) -> data.CompletionDataModule:
    clouds = sample_chairs(shape_count, 2048)
    write_hdf5(
        root / "MVP_Train_CP.h5",
        incomplete_pcds=clouds.repeat(MVP_VIEW_COUNT, 0),
        complete_pcds=clouds,
        labels=np.zeros(shape_count * MVP_VIEW_COUNT, int),
    )
    return data.MVPDataModule(root)


def build_kitti(root: Path, shape_count: int) -> data.CompletionDataModule:
    box = Box(np.array([10, 0, -0.7]), np.array([4.4, 2.0, 1.6]), 0.5)
    for index, cloud in enumerate(sample_chairs(shape_count, KITTI_SCAN_POINTS)):
        io.write_points(root / f"cars/{index}.pcd", box.leave(cloud))
        io.write_points(root / f"bboxes/{index}.txt", box.corners())
    return data.KittiDataModule(root)


# By the value of `data=`. Each writes its files into an empty directory.
BUILDERS: dict[str, Callable[[Path, int], data.CompletionDataModule]] = {
    "generated": build_generated,
    "varied": build_varied,
    "meshes": build_meshes,
    "mixed": build_mixed,
    "pcn": build_pcn,
    "pcn (LMDB)": build_pcn_lmdb,
    "shapenet12": build_shapenet12,
    "completion3d": build_completion3d,
    "shapenet55": build_shapenet55,
    "projected_shapenet": build_projected_shapenet,
    "mvp": build_mvp,
    "kitti": build_kitti,
    "folder": build_folder,
}
DATASET_NAMES = tuple(BUILDERS)


def measure_loading_rate(
    data_module: data.CompletionDataModule, worker_count: int, sample_count: int
) -> float:
    """Return the samples a second of the first split, after a warm-up of one batch per worker."""
    data_module.target_points = TARGET_POINTS
    dataset = data_module.dataset(data_module.splits[0])
    data_module.request_extras(EXTRAS if "train" in data_module.splits else ())
    warmup_count = max(1, worker_count)
    batch_count = max(math.ceil(sample_count / BATCH_SIZE), MIN_BATCHES_PER_WORKER * worker_count)
    # One long epoch, because a stand-in's own would end before all workers have a batch.
    indices = np.random.default_rng(0).integers(
        len(dataset), size=(warmup_count + batch_count) * BATCH_SIZE
    )
    keys = [(index, epoch) for epoch, index in enumerate(indices.tolist())]
    for key in keys[:BATCH_SIZE]:
        dataset[key]  # loads the compiled kernels, which forked workers inherit
    options = get_worker_options(worker_count)
    loader = DataLoader(dataset, BATCH_SIZE, sampler=keys, collate_fn=collate_samples, **options)
    batches = iter(loader)
    deque(islice(batches, warmup_count), maxlen=0)
    clock = time.perf_counter if worker_count else time.process_time
    start = clock()
    deque(islice(batches, batch_count), maxlen=0)
    return batch_count * BATCH_SIZE / (clock() - start)


def count_gpu_workers() -> int:
    """Return the default number of workers for one GPU."""
    return max(1, count_usable_cores() - 1)


def measure_loading_rates(
    names: Sequence[str] | None = None,
    worker_count: int | None = 0,
    sample_count: int = 256,
    shape_count: int = 16,
) -> dict[str, float]:
    """Time DataModules on stand-ins in a temporary directory.

    Args:
        names: Some of ``DATASET_NAMES``. None is all.
        worker_count: 0 loads in this process and measures CPU time. Otherwise the time is wall
            time. None is the default for one GPU.
        sample_count: Minimum number of timed samples of each dataset.
        shape_count: Number of shapes in each stand-in, at least 3.

    Returns:
        Samples a second, by name.
    """
    if worker_count is None:
        worker_count = count_gpu_workers()
    rates = {}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        patch.dict(os.environ, POINTMEND_CACHE=f"{directory}/cache"),
    ):
        for name in names or DATASET_NAMES:
            root = Path(directory, name)
            root.mkdir()
            data_module = BUILDERS[name](root, shape_count)
            rates[name] = measure_loading_rate(data_module, worker_count, sample_count)
    return rates


def main() -> None:
    print(describe_machine())
    single_core_rates = measure_loading_rates()
    worker_rates = measure_loading_rates(worker_count=None)
    print_header("`data=`", "Samples/s, one core", f"Samples/s, {count_gpu_workers()} workers")
    for name, rate in single_core_rates.items():
        print_row(name, f"{rate:,.0f}", f"{worker_rates[name]:,.0f}")


if __name__ == "__main__":
    main()
