import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from pointmend.networks import FC, PCN, FoldingNet, TopNet
from tests.helpers import (
    assert_same_gradients,
    build_module,
    perturb_parameters,
    sample_chair_clouds,
)
from tests.networks.helpers import count_parameters
from tests.reference import baselines as reference


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network_class", "parameter_count"),
    [(FC, 53_301_504), (FoldingNet, 2_402_054), (PCN, 6_861_059), (TopNet, 9_971_877)],
)
def test_baseline_with_defaults_has_published_size(network_class, parameter_count):
    network = network_class().eval()
    assert count_parameters(network) == parameter_count
    with torch.no_grad():
        assert network(sample_chair_clouds(1, 100)).points.shape == (1, 16384, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "run_reference"),
    [
        ("fc", reference.run_fc),
        ("folding", reference.run_folding),
        ("pcn", reference.run_pcn),
        ("topnet", reference.run_topnet),
    ],
)
def test_baseline_matches_reference_values_and_gradients(model, run_reference):
    network = perturb_parameters(build_module(model, "size=small").network.double())
    partial = sample_chair_clouds(3, 100).double()
    target = sample_chair_clouds(3, 300, seed=1).double()

    actual = network(partial).points
    expected = run_reference(network, partial)

    assert_close(actual, expected)
    assert_same_gradients(
        network, ops.chamfer(actual, target).sum(), ops.chamfer(expected, target).sum()
    )


@pytest.mark.parametrize("network_class", [FC, FoldingNet, PCN, TopNet])
def test_baseline_with_channels_first_input_raises(network_class):
    with torch.device("meta"), pytest.raises(ValueError, match="partial must have shape"):
        network_class()(torch.empty(2, 3, 50))
