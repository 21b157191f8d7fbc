import pytest
import torch
from torch.testing import assert_close

from pointmend.networks.vepcn.point_generator import PointGenerator, generate_halton_points


def compute_radical_inverse(index, base):
    """Mirror the digits of ``index`` about the radix point."""
    if index == 0:
        return 0
    return (index % base + compute_radical_inverse(index // base, base)) / base


def test_halton_points_match_radical_inverse():
    expected = [
        [compute_radical_inverse(index, base) for base in (2, 3)] for index in range(1, 901)
    ]
    assert_close(generate_halton_points(900), torch.tensor(expected) * 2 - 1)


@pytest.mark.parametrize(
    ("training", "sampling", "tolerance"),
    [(True, "seeded", 200), (False, "seeded", 200), (False, "largest_remainder", 0.5)],
)
def test_sample_cells_returns_sorted_indices_in_proportion(training, sampling, tolerance):
    sample_count = 10_000
    generator = PointGenerator(4, [4], [4], sample_count, sampling).train(training)
    weights = torch.tensor([[0, 3, 0, 1, 3, 0], [0.0] * 6])  # all zeros count as uniform

    indices = generator.sample_cells(weights, sample_count)

    assert (indices.diff() >= 0).all()
    counts = torch.stack([row.bincount(minlength=6) for row in indices]).float()
    assert not counts[0, weights[0] == 0].any()
    assert_close(counts[0], weights[0] / 7 * sample_count, atol=tolerance + 0.1, rtol=0)
    assert_close(counts[1], torch.full((6,), sample_count / 6), atol=tolerance + 0.2, rtol=0)
