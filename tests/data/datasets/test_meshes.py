"""``data=meshes``, alone and as a part of ``data=mixed``."""

from collections import Counter

import numpy as np
import pytest
import trimesh

from pointmend.cli.main import main
from pointmend.data import FolderDataModule, GeneratedDataModule, MeshDataModule, MixedDataModule
from pointmend.errors import InputError
from pointmend.geometry.neighbors import find_nearest

SPHERE = trimesh.creation.icosphere(3)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """One sphere in each split, with four boxes for training and one in each other split."""
    directory = tmp_path_factory.mktemp("meshes")
    for split, box_count in (("train", 4), ("val", 1), ("test", 1)):
        meshes = {f"box/{i}.obj": trimesh.creation.box((10, 20, 30 + i)) for i in range(box_count)}
        meshes["ball/a.STL"] = SPHERE
        for name, mesh in meshes.items():
            path = directory / split / name
            path.parent.mkdir(parents=True, exist_ok=True)
            mesh.export(path)
    return directory


def test_each_draw_is_new_scan_of_its_target(root):
    source = MeshDataModule(root).source("train")
    rng = np.random.default_rng(0)
    draws = [source.draw(1, 0, rng, 8000, ("inside",)) for _ in range(12)]
    assert len({draw.scan.tobytes() for draw in draws}) == 12
    for scan, complete, extras in draws:
        assert np.median(find_nearest(scan, complete)[0]) < 0.025
        assert np.linalg.norm(np.ptp(complete, axis=0)) == pytest.approx(1, abs=0.03)
        assert 0.2 < extras["inside"].mean() < 0.7


def test_validation_scans_are_deterministic(root):
    first = MeshDataModule(root).dataset("val")[0]
    second = MeshDataModule(root).dataset("val")[0]
    assert np.array_equal(first.scan, second.scan)


@pytest.mark.parametrize(
    ("data_class", "auxiliary_names"),
    [
        (MeshDataModule, ["LICENSE.txt", "a.txt", "index.csv", "buffer.bin"]),
        (FolderDataModule, ["LICENSE.txt", "ReadMe.TXT"]),
    ],
)
def test_auxiliary_files_of_download_are_skipped(tmp_path, data_class, auxiliary_names):
    directory = tmp_path / "train"
    directory.mkdir()
    for name in ("a.obj", "license_plate.obj", "c.obj"):
        SPHERE.export(directory / name)
    for name in auxiliary_names:
        (directory / name).write_text("Free to use.")
    data = data_class(tmp_path)
    shapes = [*data.source("train").shapes, *data.source("val").shapes]
    assert sorted(shape.id for shape in shapes) == ["a", "c", "license_plate"]


@pytest.mark.parametrize(("weights", "expected"), [({}, (80, 40)), ({"ball": 2}, (60, 60))])
def test_category_draws_follow_square_root_of_size_times_weight(root, weights, expected):
    source = MeshDataModule(root, draws=120, category_weights=weights).source("train")
    draw_counts = Counter()
    for shape in source.shapes:
        draw_counts[shape.category] += shape.views
    assert (draw_counts["box"], draw_counts["ball"]) == expected


def test_weight_of_unknown_category_raises(root):
    with pytest.raises(InputError, match="'bal' is not one of ball, box"):
        MeshDataModule(root, category_weights={"bal": 2}).source("train")


def test_mixed_dataset_concatenates_its_parts_unchanged(root):
    parts = {"generated": GeneratedDataModule(val_shapes=3), "meshes": MeshDataModule(root)}
    mixed = MixedDataModule(parts).source("val")
    assert [shape.id.split("-")[0] for shape in mixed.shapes] == ["generated"] * 3 + ["meshes"] * 2
    assert np.array_equal(mixed.complete(4), parts["meshes"].source("val").complete(1))


@pytest.mark.slow
def test_train_on_mixed_dataset_logs_occupancy_loss(root, tmp_path):
    overrides = [
        "model=mend_solid",
        "size=small",
        "optim.steps=2",
        "optim.batch_size=4",
        "hardware=cpu",
        "data=mixed",
        "data.parts.meshes.draws=6",
        f"data.parts.meshes.root={root}",
        *(f"data.parts.generated.{split}_shapes=2" for split in ("train", "val", "test")),
        f"run_dir={tmp_path}",
    ]
    assert main(["train", *overrides]) == 0
    assert "occupancy" in (tmp_path / "logs/version_0/metrics.csv").read_text()
