import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from pointmend.networks.blocks import Linear, fusable, set_fused
from tests.helpers import perturb_parameters

LAYERS_PAGE = Path(__file__).parents[3] / "docs" / "layers.md"


def test_set_fused_as_context_manager_restores_state_after_exception():
    layer = Linear(2, 2)
    with pytest.raises(ZeroDivisionError), set_fused(False):
        with set_fused(True):
            assert fusable(Linear, layer)
        assert not fusable(Linear, layer)
        raise ZeroDivisionError
    assert fusable(Linear, layer)


def test_set_fused_as_function_disables_fusion():
    try:
        set_fused(False)
        assert not fusable(Linear, Linear(2, 2))
    finally:
        set_fused(True)


@pytest.mark.slow
def test_documented_examples_print_stated_shape_and_have_equal_paths(capsys):
    page = LAYERS_PAGE.read_text("utf-8")
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, namespace)
    assert f"# {capsys.readouterr().out.splitlines()[0]}" in page

    block = perturb_parameters(namespace["EdgeConv"](4, 6))
    features = torch.randn(2, 9, 4)
    neighbor_indices = torch.randint(9, (2, 9, 3))
    expected = block(features, neighbor_indices)
    with set_fused(False):
        assert_close(block(features, neighbor_indices), expected)
