"""``data=shapenet12``."""

import numpy as np
import pytest

from pointmend.data import ShapeNet12DataModule
from pointmend.errors import InputError
from pointmend.geometry.occlusion import Occlusion
from tests.data.dataset_files import (
    write_shapenet12_release,
    write_shapenet_part_hdf5,
    write_shapenet_part_pts,
)


@pytest.mark.parametrize(
    "write_dataset", [write_shapenet12_release, write_shapenet_part_hdf5, write_shapenet_part_pts]
)
def test_each_layout_has_unseen_categories_only_in_novel_split(tmp_path, write_dataset):
    write_dataset(tmp_path)
    data = ShapeNet12DataModule(tmp_path)
    for split in ("train", "val", "test"):
        assert data.dataset(split).categories == ["car", "chair"]
    assert data.dataset("unseen").categories == ["airplane"]
    sample = data.dataset("test")[0]
    assert (len(sample.partial), len(sample.scan), len(sample.complete)) == (2048, 1536, 2048)
    assert np.linalg.norm(np.ptp(sample.complete, axis=0)) == pytest.approx(1, abs=0.05)

    custom = ShapeNet12DataModule(tmp_path, unseen=["car"], occlusion=Occlusion(0.5))
    assert custom.dataset("novel").categories == ["car"]
    assert len(custom.dataset("novel")[0].scan) == 1024


def test_released_files_provide_edges_and_dense_targets(tmp_path):
    write_shapenet12_release(tmp_path)
    data = ShapeNet12DataModule(tmp_path, complete_points=16384)
    data.request_extras(["edges"])
    sample = data.dataset("train")[0]
    assert len(sample.scan) == 1536
    assert len(sample.complete) == 16384
    assert len(sample.extras["edges"]) == 2048
    assert sample.extras["edges"][:, 0].min() > 0.25

    train_ids = {shape.id for shape in data.source("train").shapes}
    val_ids = {shape.id for shape in data.source("val").shapes}
    assert not train_ids & val_ids


@pytest.mark.parametrize("write_dataset", [write_shapenet_part_hdf5, write_shapenet_part_pts])
def test_dense_targets_of_shapenet_part_raise_and_name_released_files(tmp_path, write_dataset):
    write_dataset(tmp_path)
    with pytest.raises(InputError, match=r"complete_pcds_16384 of VE-PCN's .*test2\}_edge_200"):
        ShapeNet12DataModule(tmp_path, complete_points=16384).source("test")


def test_real_shapenet_part_file_is_split_by_category(real_data_directory):
    data = ShapeNet12DataModule(real_data_directory / "shapes" / "shapenet_part.h5")
    assert data.dataset("train").categories == ["car", "chair", "table"]
    assert data.dataset("novel").categories == ["airplane"]
    assert len(data.dataset("novel")) == 100
