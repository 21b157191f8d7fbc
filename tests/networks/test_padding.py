"""The padding and mirroring that the published networks are trained with."""

import numpy as np
import pytest

from pointmend.data import Augmentation, GeneratedDataModule
from pointmend.errors import InputError
from pointmend.geometry.resampling import resample_points
from pointmend.inference.prediction import fill
from pointmend.networks import Completion, CompletionNetwork

CLOUD = np.arange(1, 16, dtype=np.float32).reshape(5, 3)


class ZeroPaddedIdentity(CompletionNetwork):
    input_points = 5000
    padding = "zeros"

    def forward(self, partial):
        return Completion(partial)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_resample_with_zero_padding_appends_zeros(rng):
    padded = resample_points(CLOUD, 12, rng, "zeros")
    assert padded.dtype == np.float32
    assert sorted(padded[:5].tolist()) == CLOUD.tolist()
    assert not padded[5:].any()


def test_resample_with_cyclic_padding_repeats_points_in_order(rng):
    padded = resample_points(CLOUD, 12, rng, "cyclic")
    assert sorted(padded.tolist()) == sorted(np.resize(CLOUD, (12, 3)).tolist())


@pytest.mark.parametrize("padding", ["zeros", "cyclic"])
def test_resample_to_fewer_points_returns_distinct_points(padding, rng):
    assert len(np.unique(resample_points(CLOUD, 4, rng, padding), axis=0)) == 4


def test_resample_with_unknown_padding_raises(rng):
    with pytest.raises(InputError, match="padding"):
        resample_points(CLOUD, 12, rng, "zero")


def test_datasets_use_padding_of_network():
    data = GeneratedDataModule(train_shapes=1, val_shapes=1, views=1, complete_points=64)
    previously_opened = data.dataset("val")
    data.adapt_to(ZeroPaddedIdentity())
    for sample in (previously_opened[0], data.dataset("train")[0]):
        assert sample.partial.any(1).sum() == len(sample.scan) < 5000


def test_inference_uses_padding_of_network():
    assert fill(ZeroPaddedIdentity(), [np.ones((7, 3))])[0].any(1).sum() == 7


def test_augmentation_samples_both_mirrors_independently():
    augmentation = Augmentation(mirror=0.5, mirror_x=0.5)
    point = np.ones((1, 3), np.float32)
    pairs = [
        augmentation.apply(point, point, rng=np.random.default_rng(seed)) for seed in range(30)
    ]
    assert all((scan == target).all() for scan, target in pairs)
    assert {tuple(scan[0]) for scan, _ in pairs} == {(x, 1, z) for x in (1, -1) for z in (1, -1)}
