"""``ThinnedChamfer`` and ``PartialMatching``."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend import ops
from pointmend.errors import InputError
from pointmend.losses import Chamfer, Comparison, PartialMatching, ThinnedChamfer
from pointmend.losses import comparison as comparison_module
from pointmend.networks import Completion
from pointmend.networks.blocks import sample_farthest_points

pytestmark = pytest.mark.slow

STAGE_SIZES = {"coarse": 5, "middle": 20, "input": 9}


def make_completion(batch_size=2):
    stages = {name: torch.rand(batch_size, size, 3) for name, size in STAGE_SIZES.items()}
    return Completion(torch.rand(batch_size, 40, 3), stages)


def compute_reference_chamfer(points, target, floor, subsample_target):
    if subsample_target:
        target = sample_farthest_points(target[None], min(len(target), len(points)))[0]
    distances = torch.cdist(points.double(), target.double()).clamp_min(floor)
    return (distances.amin(0).mean() + distances.amin(1).mean()).float() / 2


@given(st.lists(st.integers(1, 50), min_size=2, max_size=3), st.sampled_from([0, 0.2]))
def test_chamfer_terms_with_padded_targets_match_reference(lengths, floor):
    completion = make_completion(len(lengths))
    targets = torch.rand(len(lengths), 50, 3)
    for index, length in enumerate(lengths):
        targets[index, length:] = torch.nan
    comparison = Comparison(completion, targets, torch.tensor(lengths))

    for stage in ("coarse", "middle", "final"):
        for term_class in (ThinnedChamfer, Chamfer):
            subsample_target = term_class is ThinnedChamfer
            samples = zip(completion.stage(stage), targets, lengths, strict=True)
            expected = [
                compute_reference_chamfer(points, target[:length], floor, subsample_target)
                for points, target, length in samples
            ]
            assert_close(term_class(stage, floor=floor)(comparison), torch.stack(expected))


def test_thinned_target_samples_shared_target_once_and_labels_separately(monkeypatch):
    sample_counts = []

    def record_sampling(points, sample_count):
        sample_counts.append(sample_count)
        return sample_farthest_points(points, sample_count)

    monkeypatch.setattr(comparison_module, "sample_farthest_points", record_sampling)
    completion = make_completion()
    completion.labellers = {"input": lambda cloud: cloud + 5}
    target = torch.rand(2, 50, 3)
    comparison = Comparison(completion, target)

    for stage in ("coarse", "middle"):
        actual, _ = comparison.thinned_target(stage)
        assert torch.equal(actual, sample_farthest_points(target, STAGE_SIZES[stage]))
    assert sample_counts == [20]
    actual, _ = comparison.thinned_target("input")
    assert torch.equal(actual, sample_farthest_points(target + 5, 9))


def test_partial_matching_measures_one_direction_without_halving():
    scan = torch.zeros(1, 2, 3)
    points = torch.tensor([[[0.3, 0, 0], [9, 9, 9]]])
    comparison = Comparison(Completion(points, {"input": scan}), points)
    assert PartialMatching()(comparison).item() == pytest.approx(0.3)
    assert PartialMatching(floor=0.5)(comparison).item() == 0.5
    assert ops.chamfer(scan, points) > 1


def test_partial_matching_without_input_stage_raises():
    points = torch.zeros(1, 2, 3)
    with pytest.raises(InputError, match="no stage 'input'"):
        PartialMatching()(Comparison(Completion(points), points))
