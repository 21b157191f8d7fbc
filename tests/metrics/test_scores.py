"""``score_clouds`` and ``CompletionScores``."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointmend.data import PCNDataModule
from pointmend.metrics import CompletionScores, Convention, score_clouds


def make_cloud_on_x_axis(*positions):
    return torch.tensor([[[x, 0.0, 0.0] for x in positions]])


def test_score_clouds_of_two_single_points_matches_definition():
    scores = score_clouds(make_cloud_on_x_axis(0), make_cloud_on_x_axis(0.3))
    actual = {name: score.item() for name, score in scores.items()}
    assert actual == pytest.approx({"cd_l1": 0.3, "cd_l2": 0.18, "f_score": 0})


def test_score_clouds_compares_threshold_with_unsquared_distances():
    scores = score_clouds(make_cloud_on_x_axis(0.005, 1.05), make_cloud_on_x_axis(0, 1))
    assert scores["f_score"].item() == 0.5


def test_score_clouds_counts_points_whose_coordinates_sum_to_zero():
    cloud = torch.tensor([[[0.1, -0.1, 0], [0, 0, 0], [5, 0, 0]]])
    squared_distance_sum = (5 - 0.1) ** 2 + 0.1**2 + 5**2
    actual = score_clouds(cloud, make_cloud_on_x_axis(5))["cd_l2"].item()
    assert actual == pytest.approx(squared_distance_sum / 3)


@pytest.mark.parametrize(("average", "expected"), [("categories", 4), ("samples", 3)])
def test_completion_scores_average_as_convention_defines(average, expected):
    metric = CompletionScores(Convention("test", average))
    predictions = torch.cat([make_cloud_on_x_axis(position) for position in (1, 1, 7)])
    metric.update(predictions, torch.zeros(3, 1, 3), category=torch.tensor([0, 0, 1]))
    assert metric.compute()["cd_l1"] == expected


@given(st.lists(st.integers(0, 12), max_size=6), st.integers(1, 13))
def test_completion_scores_ignore_batch_size_and_repeated_samples(repeated_indices, batch_size):
    predictions, targets = torch.rand(2, 13, 20, 3, generator=torch.Generator().manual_seed(0))
    expected = CompletionScores()
    expected.update(predictions, targets, torch.arange(13), torch.arange(13) % 3)

    actual = CompletionScores()
    for indices in torch.tensor([*repeated_indices, *range(13)]).split(batch_size):
        actual.update(predictions[indices], targets[indices], indices, indices % 3)

    assert actual.compute() == expected.compute()


def test_completion_scores_on_61_pcn_test_pairs_match_reference_values(real_data_directory):
    scan_metric = CompletionScores()
    mirrored_metric = CompletionScores()
    for batch in PCNDataModule(real_data_directory / "pcn_dev").test_dataloader():
        labels = (batch.complete, batch.number, batch.category)
        scan_metric.update(batch.scan, *labels, batch.scan_lengths)
        mirror_image = batch.scan * torch.tensor([1, 1, -1])
        interleaved = torch.stack([batch.scan, mirror_image], 2).flatten(1, 2)
        mirrored_metric.update(interleaved, *labels, 2 * batch.scan_lengths)

    assert len(scan_metric.per_sample()["index"]) == 61
    assert round(scan_metric.compute()["cd_l1"].item() * 1e3, 2) == 31.87
    assert round(mirrored_metric.compute()["cd_l1"].item() * 1e3, 2) == 22.03


def test_completion_scores_with_emd_and_features_measure_translation():
    target = torch.rand(5, 40, 3)
    metric = CompletionScores(emd="auction", features=lambda clouds: clouds.mean(1))

    metric.update(target.flip(1) + torch.tensor([3.0, 0, 0]), target)

    scores = metric.compute()
    assert scores["emd"] == pytest.approx(3, rel=0.01)
    assert scores["fpd"] == pytest.approx(9, rel=1e-4)
