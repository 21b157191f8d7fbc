import pickle
import warnings
from functools import partial

import pytest
from omegaconf import OmegaConf

from pointmend.errors import InputError
from pointmend.experiments.config.instantiation import instantiate


def build_with_bug():
    return None.width


def test_instantiate_gives_picklable_partials_without_warning():
    activation = {"_target_": "torch.nn.GELU", "_partial_": True, "approximate": "tanh"}
    config = OmegaConf.create({"layers": {"_target_": "builtins.dict", "items": [activation]}})
    with warnings.catch_warnings(action="error"):
        layers = instantiate(config, "layers")
    (factory,) = pickle.loads(pickle.dumps(layers))["items"]
    assert type(factory) is partial and factory().approximate == "tanh"


@pytest.mark.parametrize(
    "node",
    [
        {"_target_": "torch.nn.Absent"},
        {"_target_": "torch.nn.Linear", "width": 3},
        {"_target_": "torch.nn.Linear", "in_features": -1, "out_features": 1},
    ],
    ids=["missing class", "unknown argument", "negative size"],
)
def test_instantiate_with_invalid_node_names_its_key(node):
    with pytest.raises(InputError, match=r"^layer: "):
        instantiate(OmegaConf.create({"layer": node}), "layer")


def test_instantiate_with_bug_in_target_keeps_its_exception():
    config = OmegaConf.create({"layer": {"_target_": f"{__name__}.build_with_bug"}})
    with pytest.raises(AttributeError, match="width"):
        instantiate(config, "layer")
