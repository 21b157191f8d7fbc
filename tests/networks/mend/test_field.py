import pytest
import torch
from torch.testing import assert_close

from pointmend.networks.mend.field import LocalPlanes

pytestmark = pytest.mark.slow

SPACING = 0.2


def test_local_planes_match_reference_and_are_continuous():
    anchors = torch.rand(2, 30, 3).double()
    queries = torch.rand(2, 50, 3).double()
    coefficients = torch.randn(2, 30, 4, 5).double().requires_grad_()
    planes = LocalPlanes(anchors, coefficients.flatten(2))

    distances = torch.cdist(queries, anchors)
    inverse_distances = (distances.square() + (0.3 * SPACING) ** 2).rsqrt()
    weights = (inverse_distances - inverse_distances.topk(8).values[..., -1:]).relu().square()
    homogeneous = torch.cat([queries / SPACING, torch.ones(2, 50, 1)], 2)
    expected = torch.einsum("bqa,bacw,bqc->bqw", weights, coefficients, homogeneous)
    expected = expected / weights.sum(2, True) * SPACING / (SPACING + distances.amin(2, True))

    actual = planes.compute_heights(queries, SPACING)[..., :5]
    assert_close(actual, expected)
    assert_close(
        torch.autograd.grad(actual.square().sum(), coefficients),
        torch.autograd.grad(expected.square().sum(), coefficients),
    )
    line = torch.linspace(0, 1, 20_000).double()[None, :, None].expand(2, -1, 3)
    assert planes.compute_heights(line, SPACING).diff(dim=1).abs().max() < 0.02
