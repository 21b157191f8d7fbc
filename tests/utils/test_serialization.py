import json
from pathlib import Path

import numpy as np
import pytest
import torch

from pointmend.errors import InputError
from pointmend.geometry import EdgeLabeller
from pointmend.utils.serialization import (
    deserialize_value,
    find_unserializable,
    get_constructor_arguments,
    record_arguments,
    serialize_value,
)


def round_trip(value):
    return deserialize_value(json.loads(json.dumps(serialize_value(value))))


@pytest.mark.parametrize(
    "value", [None, 1.5, "text", [1, (2, 3)], {"path": Path("a/b")}, EdgeLabeller(k=20)]
)
def test_json_round_trip_preserves_value(value):
    assert round_trip(value) == value


@pytest.mark.parametrize("values", [torch.eye(2, dtype=torch.float64), np.eye(2, dtype=np.int16)])
def test_json_round_trip_preserves_elements_and_dtype(values):
    restored = round_trip(values)
    assert restored.dtype == values.dtype
    assert restored.tolist() == values.tolist()


def test_unsupported_value_is_found_and_fails_to_deserialize():
    serialized = serialize_value({"layers": [torch.nn.ReLU()]})
    assert list(find_unserializable(serialized)) == ["ReLU"]
    with pytest.raises(InputError, match="ReLU could not be serialized"):
        deserialize_value(serialized)


def test_recorded_arguments_include_defaults_and_precede_mutation():
    @record_arguments
    class Network:
        def __init__(self, widths, depth=2, **options):
            widths.append(0)

    arguments = get_constructor_arguments(Network([8], bias=False))

    assert arguments == {"widths": [8], "depth": 2, "bias": False}
