"""Files in torch's format from before 1.6 load through the zip format's safe reader."""

from io import BytesIO

import pytest
import torch

from pointmend.networks.checkpoint.legacy_format import convert_to_zip

MATRIX = torch.arange(12.0).view(3, 4)
TENSORS = {
    "matrix": MATRIX,
    "view": MATRIX[1:, ::2].T,
    "empty": torch.empty(0, 3),
    "scalar": torch.tensor(2**40),
    **{str(dtype): MATRIX.to(dtype) for dtype in (torch.float64, torch.float16, torch.bool)},
    **{f"layer{index}": MATRIX + index for index in range(100)},  # over 256 memo entries
}


def save_legacy(value):
    stream = BytesIO()
    torch.save(value, stream, _use_new_zipfile_serialization=False)
    return stream.getvalue()


def test_convert_to_zip_keeps_values_types_and_shared_storage():
    archive = convert_to_zip(save_legacy({"epoch": 3, "note": None, "model": TENSORS}))
    loaded = torch.load(archive, weights_only=True)
    tensors = loaded.pop("model")
    assert loaded == {"epoch": 3, "note": None}
    torch.testing.assert_close(tensors, TENSORS, rtol=0, atol=0, check_stride=True)
    assert tensors["view"].data_ptr() == tensors["matrix"][1].data_ptr()


def test_convert_to_zip_raises_for_every_truncation():
    content = save_legacy({"matrix": MATRIX})
    for length in range(len(content)):
        with pytest.raises(ValueError):
            convert_to_zip(content[:length])
