"""The extended scans and shapes of ``data=varied`` and ``data=meshes``."""

import numpy as np
import pytest

from pointmend.data import MeshDataModule, VariedDataModule
from pointmend.errors import InputError
from pointmend.synthetic.shapes.extended import EXTENDED_FAMILIES
from tests.data.dataset_files import write_chair_meshes


def make_varied(**options):
    return VariedDataModule(2, 2, 2, views=1, complete_points=64, **options)


def test_extended_shapes_are_appended_to_unchanged_training_samples():
    plain = make_varied().dataset("train")
    extended = make_varied(extended_shapes=6).dataset("train")
    for index in range(2):
        np.testing.assert_equal(extended[index][:3], plain[index][:3])  # the three clouds
    assert [shape.category for shape in extended.source.shapes[2:]] == list(EXTENDED_FAMILIES)
    assert extended.source.fingerprint() != plain.source.fingerprint()


@pytest.mark.parametrize("name", ["varied", "meshes"])
def test_extended_scans_change_training_scans_only(tmp_path, name):
    if name == "meshes":
        write_chair_meshes(tmp_path / "meshes", 3)
        plain, extended = (MeshDataModule(tmp_path / "meshes", extended_scans=p) for p in (0, 1))
    else:
        plain, extended = (make_varied(extended_scans=p, extended_shapes=p) for p in (0, 1))
    assert not np.array_equal(extended.dataset("train")[0].scan, plain.dataset("train")[0].scan)
    for split in ("val", "test"):
        np.testing.assert_equal(list(extended.dataset(split)), list(plain.dataset(split)))


@pytest.mark.parametrize(("key", "value"), [("extended_scans", 1.5), ("extended_shapes", 0.2)])
def test_extended_argument_out_of_range_raises(key, value):
    with pytest.raises(InputError, match=key):
        make_varied(**{key: value})
