"""``data=mvp``."""

import pytest
import torch

from pointmend.data import MVPDataModule
from tests.data.dataset_files import write_mvp_benchmark, write_mvp_older_release


@pytest.mark.parametrize("write_dataset", [write_mvp_benchmark, write_mvp_older_release])
def test_mvp_pairs_26_scans_with_each_shape_and_holds_out_shapes(tmp_path, write_dataset):
    write_dataset(tmp_path)
    data = MVPDataModule(tmp_path, batch_size=200)
    (batch,) = data.test_dataloader()
    assert len(batch.scan.unique(dim=0)) == 6 * 26
    assert torch.equal(batch.scan[:, 0, 0], batch.complete[:, 0, 0])  # x encodes the shape
    assert data.dataset("test").categories == ["airplane", "bed"]

    train_shapes = next(iter(data.loader("train"))).complete[:, 0, 0].tolist()
    val_shapes = next(iter(data.loader("val"))).complete[:, 0, 0].tolist()
    assert len(train_shapes) == 4 * 26
    assert len(val_shapes) == 2 * 26
    assert not set(train_shapes) & set(val_shapes)
