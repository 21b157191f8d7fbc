"""SnowflakeNet and SeedFormer."""

import pytest
import torch

from pointmend.errors import InputError
from pointmend.networks import create_network
from tests.helpers import build_module, sample_chair_clouds
from tests.networks.helpers import assert_scale_multiplies_input, assert_stages_match_reference
from tests.reference import snowflake as reference

pytestmark = pytest.mark.slow

# The forward pass and the loss of each network.
REFERENCES = {
    "snowflakenet": (reference.run_snowflakenet, reference.compute_loss),
    "seedformer": (reference.run_seedformer, reference.compute_seedformer_loss),
}


@pytest.mark.parametrize("model", REFERENCES)
@pytest.mark.parametrize("training", [True, False])
def test_network_matches_reference_values_and_gradients(model, training):
    assert_stages_match_reference(model, training, *REFERENCES[model])


@pytest.mark.parametrize("model", REFERENCES)
@pytest.mark.parametrize("coordinate", [0.0, 0.3])
def test_predict_with_single_point_is_finite(model, coordinate):
    network = build_module(model, "size=small").network.eval()
    points = network.predict(torch.full((1, 1, 3), coordinate))
    assert points.shape == (1, network.output_points, 3)
    assert points.isfinite().all()


@pytest.mark.parametrize("model", REFERENCES)
def test_scale_multiplies_input_and_divides_output(model):
    network = build_module(model, "size=small", "model.scale=2").network
    assert_scale_multiplies_input(network, sample_chair_clouds(1, 200))


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("snowflakenet", "factors", []),
        ("snowflakenet", "factors", [1, 0]),
        ("snowflakenet", "seeds", 0),
        ("seedformer", "centres", [16, 64]),
        ("seedformer", "neighbours", 2.5),
    ],
)
def test_network_with_invalid_argument_names_it(model, name, value):
    with pytest.raises(InputError, match=name):
        create_network(model, **{name: value})
