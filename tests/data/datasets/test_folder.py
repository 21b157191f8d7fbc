"""``data=folder``."""

import numpy as np
import pytest
import torch

from pointmend import io, ops
from pointmend.data import FolderDataModule
from pointmend.errors import InputError
from tests.data.dataset_files import write_chair_meshes
from tests.data.helpers import run_job
from tests.helpers import sample_chair_clouds

GEOREFERENCED_OFFSET = np.array([665_187, 5_648_349, 240])


def write_pairs(root, count=10):
    """Write targets of different sizes, far from the origin, each with two scans."""
    for index in range(count):
        chair = sample_chair_clouds(1, 300 + 10 * index, index)[0].numpy()
        cloud = chair * 2.0 + GEOREFERENCED_OFFSET
        io.write_points(root / "complete" / f"é {index}.las", cloud)
        for view in range(2):
            io.write_points(root / "partial" / f"é {index}_{view}.csv", cloud[view::4])


@pytest.mark.slow
def test_pairs_of_different_sizes_are_split_and_moved_to_canonical_frame(tmp_path):
    write_pairs(tmp_path)
    data = FolderDataModule(tmp_path)
    assert [len(data.dataset(split)) for split in ("train", "val", "test")] == [16, 1, 1]
    assert len(data.dataset("all")) == 10
    data.request_extras(["edges"])
    batch = next(iter(data.train_dataloader()))
    assert len(batch.complete_lengths.unique()) > 1
    diagonals = (batch.complete.amax(1) - batch.complete.amin(1)).norm(dim=1)
    torch.testing.assert_close(diagonals, torch.ones(8))
    assert ops.nearest(batch.partial, batch.complete)[0].max() < 1e-5
    assert ops.nearest(batch.extras["edges"], batch.complete)[0].max() == 0


@pytest.mark.slow
def test_evaluate_ignores_padding_and_saves_in_file_coordinates(tmp_path, best_checkpoint):
    write_pairs(tmp_path / "data" / "test", 5)
    overrides = (
        f"ckpt={best_checkpoint}",
        "data=folder",
        f"data.root={tmp_path}/data",
        "save_predictions=true",
        "emd=true",
    )
    unpadded = run_job("evaluate", tmp_path / "unpadded", *overrides, "data.batch_size=1")
    padded = run_job("evaluate", tmp_path / "padded", *overrides, "data.batch_size=5")
    assert unpadded["cd_l1"] == pytest.approx(padded["cd_l1"], rel=1e-4)
    assert unpadded["emd"] == pytest.approx(padded["emd"], rel=0.01)  # the auction's tolerance
    assert unpadded["scan_alone"] == pytest.approx(padded["scan_alone"], rel=1e-6)
    prediction = io.read_points(tmp_path / "unpadded/predictions/all/é 3.ply")
    assert np.abs(prediction - GEOREFERENCED_OFFSET).max() < 10


@pytest.mark.slow
def test_complete_shapes_without_scans_get_virtual_scans(tmp_path):
    write_chair_meshes(tmp_path / "chairs")
    io.write_points(tmp_path / "chairs" / "cloud.xyz", sample_chair_clouds(1, 20_000)[0])
    data = FolderDataModule(tmp_path, views=3, batch_size=12)
    (batch,) = data.train_dataloader()
    assert data.dataset("train").categories == ["chairs"]
    assert batch.complete.shape == (12, 16384, 3)
    to_target, to_scan = ops.nearest_distances(batch.scan, batch.complete, batch.scan_lengths)
    assert to_target.max() < 0.02
    assert (to_scan > 0.02).float().mean() > 0.1


@pytest.mark.slow
def test_misaligned_scan_or_target_without_scan_raises_with_its_path(tmp_path):
    write_pairs(tmp_path / "test", 2)
    io.write_points(tmp_path / "test/partial/é 1_0.csv", np.eye(3))
    with pytest.raises(InputError, match=r"1_0\.csv: lies far from"):
        FolderDataModule(tmp_path).dataset("test")
    io.write_points(tmp_path / "test/complete/alone.ply", np.eye(3))
    with pytest.raises(InputError, match=r"alone\.ply: has no scan"):
        FolderDataModule(tmp_path).dataset("test")
