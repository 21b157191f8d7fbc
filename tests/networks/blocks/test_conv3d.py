import pytest
import torch
from torch.nn.utils import prune

from pointmend.networks.blocks.conv3d import Conv3d, UpConv3d


@pytest.mark.parametrize("layer_class", [Conv3d, UpConv3d])
def test_pruning_removes_smallest_weights_and_preserves_memory_format(layer_class):
    layer = layer_class(4, 5)
    strides = layer.weight.stride()
    is_small = layer.weight.abs() <= layer.weight.abs().median()

    prune.l1_unstructured(layer, "weight", 0.5)
    assert torch.equal(layer.weight == 0, is_small)
    prune.l1_unstructured(layer, "weight", 0.5)
    assert (layer.weight == 0).float().mean() == 0.75
    assert prune.remove(layer, "weight").weight.stride() == strides
