import pytest
import torch

from pointmend.errors import InputError
from pointmend.networks import SymmCompletion
from tests.helpers import build_module, sample_chair_clouds
from tests.networks.helpers import assert_scale_multiplies_input, assert_stages_match_reference
from tests.reference import symmcompletion as reference

pytestmark = pytest.mark.slow

SMALL_GENERATED_POINTS = 2048


def build_small_network(*overrides):
    return build_module("symmcompletion", "size=small", *overrides).network


@pytest.mark.parametrize("training", [True, False])
def test_symmcompletion_matches_reference_values_and_gradients(training):
    assert_stages_match_reference(
        "symmcompletion", training, reference.run_symmcompletion, reference.compute_loss
    )


@pytest.mark.parametrize("coordinate", [0.0, 0.3])
def test_predict_with_single_point_is_finite(coordinate):
    network = build_small_network().eval()
    points = network.predict(torch.full((1, 1, 3), coordinate))
    assert points.shape == (1, network.output_points, 3)
    assert points.isfinite().all()


def test_scale_multiplies_input_and_divides_output():
    assert_scale_multiplies_input(build_small_network("model.scale=2"), sample_chair_clouds(1, 200))


def test_forward_with_append_input_ends_with_input():
    network = build_small_network("model.append_input=true")
    scans = sample_chair_clouds(1, network.input_points)
    points = network(scans).points
    assert points.shape[1] == network.output_points
    assert torch.equal(points[:, SMALL_GENERATED_POINTS:], scans)


def test_predict_with_append_input_replaces_zero_padding():
    network = build_small_network("model.append_input=true").eval()
    scans = sample_chair_clouds(1, network.input_points)
    scans[:, 100:] = 0
    points = network.predict(scans)
    assert points.any(2).all()
    assert torch.equal(points[:, SMALL_GENERATED_POINTS:][:, :100], scans[:, :100])


@pytest.mark.parametrize(("name", "value"), [("factors", [2]), ("heads", 3)])
def test_symmcompletion_with_invalid_argument_names_it(name, value):
    with pytest.raises(InputError, match=name):
        SymmCompletion(**{name: value})
