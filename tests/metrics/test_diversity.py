"""TMD, UHD and the best of K, against their definitions."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointmend.errors import InputError
from pointmend.metrics import (
    CompletionScores,
    Convention,
    total_mutual_difference,
    unidirectional_hausdorff,
)


def compute_reference_chamfer(first, second):
    squared_distances = (first[:, None] - second).square().sum(2)
    return squared_distances.amin(0).mean() + squared_distances.amin(1).mean()


@given(seed=st.integers(0, 1000), count=st.integers(2, 4), length=st.integers(1, 7))
def test_scores_of_padded_clouds_match_reference(seed, count, length):
    generator = torch.Generator().manual_seed(seed)
    completions = torch.rand(2, count, 7, 3, generator=generator)
    scans = torch.rand(2, 5, 3, generator=generator)
    scans[0, 3:] = 100  # padding
    lengths = torch.tensor([length, 7])
    scan_lengths = torch.tensor([3, 5])

    tmd = total_mutual_difference(completions, lengths)
    uhd = unidirectional_hausdorff(scans, completions, scan_lengths, lengths)

    for index in range(2):
        clouds = completions[index, :, : lengths[index]]
        scan = scans[index, : scan_lengths[index]]
        distances = [compute_reference_chamfer(a, b) for a in clouds for b in clouds]
        assert tmd[index] == pytest.approx(sum(distances).item() / (count - 1), rel=1e-4)
        maxima = [(scan[:, None] - cloud).norm(dim=2).amin(1).max() for cloud in clouds]
        assert uhd[index] == pytest.approx(sum(maxima).item() / count, rel=1e-4)


def test_completion_scores_report_first_and_best_completion_in_benchmark_units():
    origin = torch.zeros(1, 1, 3)
    completions = torch.tensor([0.15, 0.0, 0.05]).view(1, 3, 1, 1) * torch.eye(3)[0]
    scores = CompletionScores(Convention("test", unit=2), completions=3)

    scores.update(completions, origin, scan=origin)

    assert scores.compute() == pytest.approx(
        {
            **{"cd_l1": 0.3, "cd_l2": 0.18, "f_score": 0},
            **{"best_cd_l1": 0, "best_cd_l2": 0, "best_f_score": 1},
            **{"tmd": 2 * (0.09 + 0.04 + 0.01), "uhd": 0.4 / 3},
        }
    )


def test_too_few_completions_raise():
    clouds = torch.zeros(1, 4, 3)
    with pytest.raises(InputError, match="completions"):
        CompletionScores(completions=1)
    with pytest.raises(InputError, match="K >= 2"):
        total_mutual_difference(clouds[:, None])
    with pytest.raises(InputError, match=r"\(B, 2, N, 3\)"):
        CompletionScores(completions=2).update(clouds, clouds, scan=clouds)
