"""``CompletionDataset``: views, seeds, workers and occlusion."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from pointmend.data.batch import collate_samples
from pointmend.geometry.occlusion import Occlusion
from tests.data.helpers import build_small_data
from tests.processes import START_METHOD


@pytest.mark.parametrize(("all_views", "epoch_count"), [(True, 1), (False, 8)])
def test_train_loader_yields_every_view_once(all_views, epoch_count):
    loader = build_small_data(all_views=all_views, batch_size=1).train_dataloader()
    scans = [batch.scan.numpy().tobytes() for _ in range(epoch_count) for batch in loader]
    assert len(scans) == len(set(scans)) == 16 * 8


def test_seed_changes_training_samples_but_not_validation_samples():
    def load_first_input(split, seed):
        return build_small_data(seed=seed).dataset(split)[0].partial

    assert not np.array_equal(load_first_input("train", 0), load_first_input("train", 1))
    assert np.array_equal(load_first_input("val", 0), load_first_input("val", 1))


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", START_METHOD])
def test_dataset_in_worker_matches_parent_process(start_method):
    dataset = build_small_data().dataset("val")
    expected = collate_samples([dataset[index] for index in range(4)])
    loader = DataLoader(
        dataset, 4, num_workers=1, collate_fn=collate_samples, multiprocessing_context=start_method
    )
    torch.testing.assert_close(next(iter(loader)), expected)


@pytest.mark.parametrize("ratio", [0, 0.25, 0.7])
def test_occlusion_by_ratio_removes_points_nearest_to_first_point(ratio):
    sample = build_small_data(occlusion=Occlusion(ratio=ratio)).dataset("val")[0]
    scan_distances = np.sort(np.linalg.norm(sample.scan - sample.complete[0], axis=1))
    target_distances = np.sort(np.linalg.norm(sample.complete - sample.complete[0], axis=1))
    assert np.array_equal(scan_distances, target_distances[round(ratio * 512) :])


def test_occlusion_by_radius_removes_ball_that_moves_between_training_epochs():
    data = build_small_data(occlusion=Occlusion(radius=0.2))
    sample = data.dataset("val")[0]
    distances = np.linalg.norm(sample.complete - sample.complete[0], axis=1)
    assert len(sample.scan) == (distances >= 0.2).sum()
    assert len({data.dataset("train")[0, epoch].scan.tobytes() for epoch in range(3)}) == 3
