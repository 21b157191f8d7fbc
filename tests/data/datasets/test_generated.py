"""``data=generated`` and ``data=varied``."""

import numpy as np

from pointmend import ops, synthetic
from pointmend.data import VariedDataModule
from tests.data.helpers import build_small_data


def test_generated_scans_lie_on_target_and_cover_part_of_it():
    batch = next(iter(build_small_data(complete_points=16384).val_dataloader()))
    assert sorted(batch.category.tolist()) == list(range(8))
    to_target, to_scan = ops.nearest_distances(batch.scan, batch.complete, batch.scan_lengths)
    assert to_target.max() < 0.03
    assert (to_scan > 0.02).float().mean() > 0.2


def test_generated_splits_are_disjoint():
    sources = [build_small_data().source(split) for split in ("train", "val", "test")]
    meshes = {
        source.get_mesh(index).vertices.tobytes()
        for source in sources
        for index in range(len(source.shapes))
    }
    assert len(meshes) == 16 + 8 + 8


def test_generated_meshes_come_from_cache_on_second_use(monkeypatch):
    expected = build_small_data().dataset("val")[3].complete
    monkeypatch.setattr(synthetic, "generate_shape", None)
    assert np.array_equal(build_small_data().dataset("val")[3].complete, expected)


def test_varied_samples_are_deterministic_and_differ_between_splits():
    def load_sample(split):
        return VariedDataModule(complete_points=64).dataset(split)[3]

    np.testing.assert_equal(load_sample("val"), load_sample("val"))
    assert not np.array_equal(load_sample("val").complete, load_sample("test").complete)
