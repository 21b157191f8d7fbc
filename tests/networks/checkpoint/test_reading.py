import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from pointmend.errors import InputError
from pointmend.networks import PCN, authors
from pointmend.networks.checkpoint import (
    DESCRIPTION_KEY,
    describe_network,
    export,
    load_network,
    read_model,
)


class FileToucher:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.fixture
def checkpoint():
    network = PCN(
        input_points=32,
        point_widths=[4, 4],
        code_widths=[4, 4],
        decoder_widths=[4],
        coarse_points=8,
        fold_widths=[4],
    )
    state_dict = {f"network.{key}": tensor for key, tensor in network.state_dict().items()}
    return {"state_dict": state_dict, DESCRIPTION_KEY: describe_network(network)}


def test_load_network_runs_no_code_from_checkpoint(checkpoint, tmp_path):
    torch.save(checkpoint | {"extra": FileToucher(tmp_path / "ran")}, tmp_path / "a.ckpt")
    with pytest.raises(InputError, match=r"a\.ckpt: not a pointmend checkpoint"):
        load_network(tmp_path / "a.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": "os.system", "name": "os.system"}, "is not registered"),
        ({"format_version": 99}, "needs a newer pointmend"),
        ({"format_version": None}, "not a pointmend checkpoint"),
        ({"arguments": {}}, "weights do not fit"),
        ({"arguments": {"depth": 1}}, "arguments do not fit"),
    ],
)
def test_load_network_with_invalid_description_raises_input_error(
    checkpoint, tmp_path, changes, message
):
    checkpoint[DESCRIPTION_KEY] |= changes
    torch.save(checkpoint, tmp_path / "a.ckpt")
    with pytest.raises(InputError, match=rf"a\.ckpt: .*{message}"):
        load_network(tmp_path / "a.ckpt")


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (None, "not a pointmend checkpoint"),
        ("{", "not a pointmend checkpoint"),
        ("[1]", "not a pointmend checkpoint"),
        (json.dumps({"format_version": 1}), "not a pointmend checkpoint"),
        (json.dumps({"format_version": 2}), "needs a newer pointmend"),
        (json.dumps({"format_version": 1, "network": "FC", "arguments": {"a": 1}}), "do not fit"),
    ],
)
def test_load_network_with_foreign_safetensors_raises_input_error(tmp_path, description, message):
    metadata = None if description is None else {DESCRIPTION_KEY: description}
    save_file({"a": torch.zeros(1)}, tmp_path / "a.safetensors", metadata)
    with pytest.raises(InputError, match=rf"a\.safetensors: .*{message}"):
        load_network(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("suffix", "write_file"), [(".ckpt", shutil.copy), (".safetensors", export)]
)
def test_read_model_with_flipped_weight_bit_reports_checksum(
    checkpoint, tmp_path, suffix, write_file
):
    torch.save(checkpoint, tmp_path / "source.ckpt")
    path = tmp_path / f"a{suffix}"
    write_file(tmp_path / "source.ckpt", path)
    content = bytearray(path.read_bytes())
    content[content.index(next(iter(checkpoint["state_dict"].values())).numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"a{suffix}: is corrupt"):
        read_model(path)


@pytest.mark.parametrize("file_format", ["zip", "legacy", "safetensors"])
def test_load_network_with_random_corruption_raises_only_input_error(
    checkpoint, tmp_path, file_format
):
    path = tmp_path / "a.ckpt"
    torch.save(checkpoint, path, _use_new_zipfile_serialization=file_format != "legacy")
    if file_format == "safetensors":
        export(path, path.with_suffix(".safetensors"))
        path = path.with_suffix(".safetensors")
    original = path.read_bytes()
    rng = np.random.default_rng(0)
    error_count = 0
    for offset in rng.integers(len(original), size=30):
        content = bytearray(original)
        content[offset] ^= 1 << int(rng.integers(8))
        path.write_bytes(content)
        try:
            load_network(path)
        except InputError:
            error_count += 1
    assert error_count > 0


def test_read_model_does_not_report_bug_in_checkpoint_filter_as_corruption(tmp_path, monkeypatch):
    monkeypatch.setattr(authors, "_FILTERS", {})

    @authors.register_checkpoint_filter("pcn", marker="weight")
    def convert_weights(weights):
        return weights.misspelled_method()

    torch.save({"weight": torch.ones(1)}, tmp_path / "a.pth")
    with pytest.raises(AttributeError, match="misspelled_method"):
        read_model(tmp_path / "a.pth")
