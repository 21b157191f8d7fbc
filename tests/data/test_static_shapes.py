"""Training batches under ``SampleSpec.static_shapes``."""

import pytest
import torch

from pointmend.data import MixedDataModule, VariedDataModule
from pointmend.data.batch import SampleSpec
from tests.data.helpers import IndexDataModule

EXTRAS = frozenset({"queries", "inside", "viewpoint", "support"})


def load_epoch(data, static_shapes, extras=frozenset()):
    data.set_sample_spec(SampleSpec(8, "random", extras, static_shapes))
    return list(data.train_dataloader())


@pytest.mark.parametrize(
    ("target_points", "expected_size", "expected_padded"),
    [(None, 9, True), (20, 9, True), (7, 7, True), (5, 5, False)],
)
def test_static_batches_of_ragged_targets_have_one_size_and_the_same_valid_points(
    target_points, expected_size, expected_padded
):
    data = IndexDataModule((5, 9, 6, 6), batch_size=1, target_points=target_points)
    for static, ragged in zip(load_epoch(data, True), load_epoch(data, False), strict=True):
        assert static.complete.shape == (1, expected_size, 3)
        assert static.padded is expected_padded
        assert torch.equal(static.complete_lengths, ragged.complete_lengths)
        assert torch.equal(static.complete[:, : ragged.complete.shape[1]], ragged.complete)
        assert torch.equal(static.partial, ragged.partial)
        assert torch.equal(static.scan, static.partial)


def test_static_batches_of_mixed_data_have_every_extra_with_nan_where_missing():
    parts = {"clouds": IndexDataModule((5, 9)), "meshes": VariedDataModule(2, 1, 1, 1, 16)}
    batches = load_epoch(MixedDataModule(parts, batch_size=1), True, EXTRAS)
    for batch in batches:
        shapes = {name: values.shape[1:] for name, values in batch.extras.items()}
        assert shapes == {
            "queries": (768, 3),
            "inside": (768,),
            "viewpoint": (1, 3),
            "support": (2, 3),
        }
        assert batch.complete.shape == (1, 16, 3)
        assert batch.padded
        assert batch.extras["inside"].isnan().all() == (batch.number < 2)


def test_static_shapes_keep_the_unchanged_scans_of_validation():
    data = IndexDataModule((5, 9))
    data.set_sample_spec(SampleSpec(8, "random", static_shapes=True))
    assert next(iter(data.val_dataloader())).scan_lengths.tolist() == [3, 4]
