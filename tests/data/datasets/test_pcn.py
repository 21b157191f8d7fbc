"""``data=pcn``, in each of its layouts."""

import json

import numpy as np
import pytest

from pointmend.data import PCNDataModule
from pointmend.errors import InputError
from tests.data import dataset_files
from tests.data.dataset_files import make_cloud


@pytest.fixture
def root(tmp_path):
    dataset_files.write_pcn_shapenet_completion(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "write_dataset",
    [
        dataset_files.write_pcn_original,
        dataset_files.write_pcn_original_with_view_suffixes,
        dataset_files.write_pcn_shapenet_completion,
        dataset_files.write_pcn_ply,
    ],
)
def test_every_layout_gives_same_clouds_without_writing_to_root(tmp_path, write_dataset):
    write_dataset(tmp_path)
    dataset_files.write_file(tmp_path / "test/complete/02691156/._b.pcd", "a macOS resource fork")
    paths_before = sorted(tmp_path.rglob("*"))
    data = PCNDataModule(tmp_path)
    for split, view_count in (("train", 8), ("val", 1), ("test", 1)):
        source = data.source(split)
        assert source.shapes == [
            ("airplane", "a-1", view_count),
            ("airplane", "b", view_count),
            ("chair", "b", view_count),
        ]
        for index in range(3):
            assert np.array_equal(source.complete(index), make_cloud(index, 20))
            for view in range(view_count):
                assert np.array_equal(source.scan(index, view, None), make_cloud(index, 5 + view))

    lengths = [size for batch in data.train_dataloader() for size in batch.scan_lengths.tolist()]
    assert sorted(lengths) == sorted([*range(5, 13)] * 3)
    chairs = PCNDataModule(tmp_path, categories=["03001627"]).source("train")
    assert chairs.shapes == [("chair", "b", 8)]
    if write_dataset is not dataset_files.write_pcn_shapenet_completion:
        assert data.dataset("test_novel").categories == ["guitar"]
    assert sorted(tmp_path.rglob("*")) == paths_before


def test_expected_count_follows_categories_and_index(root):
    assert PCNDataModule(root).source("test").expected == 1200
    assert PCNDataModule(root, categories=["chair"]).source("test").expected == 150
    index = [{"taxonomy_id": "02691156", "test": ["b", "missing"]}]
    (root / "PCN.json").write_text(json.dumps(index))
    source = PCNDataModule(root).source("test")
    assert source.shapes == [("airplane", "b", 1)]
    assert source.expected == 2


def test_missing_root_or_split_raises_with_expected_layout(root):
    message = r"nowhere: no such directory; expected <split>/.*github\.com"
    with pytest.raises(InputError, match=message):
        PCNDataModule(root / "nowhere")
    with pytest.raises(InputError, match="no novel pairs; expected"):
        PCNDataModule(root).dataset("novel")


def test_corrupt_cloud_raises_with_its_path(root):
    (root / "test/complete/03001627/b.pcd").write_text("broken")
    with pytest.raises(InputError, match=r"b\.pcd: is not a PCD file"):
        PCNDataModule(root).test_dataloader()


@pytest.mark.parametrize("text", ["{", "[1]", "[{}]", '[{"taxonomy_id": 1, "test": ["a"]}]'])
def test_corrupt_index_raises_with_its_path(root, text):
    (root / "ShapeNet.json").write_text(text)
    with pytest.raises(InputError, match=r"ShapeNet\.json: expected a JSON list"):
        PCNDataModule(root).test_dataloader()
