"""``data=projected_shapenet``."""

import numpy as np
import pytest

from pointmend.data import ProjectedShapeNetDataModule
from pointmend.errors import MissingDataError
from tests.data.dataset_files import make_cloud, write_projected_shapenet


@pytest.fixture
def root(tmp_path):
    write_projected_shapenet(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("subset", "split", "indices"),
    [(55, "test", [3, 4, 5]), (34, "test", [3]), (34, "novel", [4, 5])],
)
def test_test_split_pairs_first_view_with_stored_cloud(root, subset, split, indices):
    dataset = ProjectedShapeNetDataModule(root, subset).dataset(split)
    assert [shape.id for shape in dataset.source.shapes] == [f"id-{index}" for index in indices]
    for sample, index in zip(dataset, indices, strict=True):
        stored = np.load(next(root.glob(f"shapenet_pc/*-{index}.npy")))
        np.testing.assert_allclose(sample.complete, stored, rtol=1e-6)
        np.testing.assert_array_equal(sample.scan, make_cloud(index, 5))


def test_train_split_has_views_in_numeric_order_and_no_validation_shape(root):
    data = ProjectedShapeNetDataModule(root)
    assert [len(sample.scan) - 5 for sample in data.dataset("train")] == [*range(16)] * 2
    shapes = [*data.source("train").shapes, *data.source("val").shapes]
    assert sorted(shape.id for shape in shapes) == ["id-0", "id-1", "id-2"]


def test_shape_without_first_view_is_counted_as_missing(root):
    (root / "projected_partial_noise/02691156/id-3/models/0.pcd").unlink()
    source = ProjectedShapeNetDataModule(root).source("test")
    assert (len(source.shapes), source.expected) == (2, 3)
    with pytest.raises(MissingDataError, match=r"no shape of .*34_noise/test\.txt has a cloud and"):
        ProjectedShapeNetDataModule(root, subset=34).source("test")
