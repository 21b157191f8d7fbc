"""Models named ``hf://``. A mock transport answers every request, so no socket is opened."""

import hashlib
import io
import re
import sys
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.utils import _http

import pointmend
from pointmend.errors import InputError
from pointmend.experiments.config.composition import compose
from pointmend.experiments.model_files import clear_model_cache
from pointmend.networks import FC
from pointmend.networks.checkpoint import export, load_network

COMMIT = "c" * 40


class MockHub:
    """Serves ``files``, by revision and name, as the repository ``owner/name``."""

    def __init__(self):
        self.files = {}
        self.is_reachable = True
        self.request_count = 0

    def respond(self, request):
        if not self.is_reachable:
            raise httpx2.ConnectError("connection refused")
        match = re.search(r"/owner/name/resolve/(\w+)/(.*)", request.url.path)
        if not match:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        self.request_count += 1
        revision, name = match.groups()
        contents = self.files.get(("main" if revision == COMMIT else revision, name))
        if contents is None:
            code = "EntryNotFound" if revision == "main" else "RevisionNotFound"
            return httpx2.Response(404, headers={"X-Error-Code": code})
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(contents).hexdigest()}
        return httpx2.Response(200, headers=headers, content=contents)


@pytest.fixture
def network():
    return FC(8, (4,), (4,), (4,), output_points=5)


@pytest.fixture
def hub(network, tmp_path, monkeypatch):
    mock = MockHub()
    export(network, tmp_path / "model.safetensors")
    mock.files["main", "model.safetensors"] = (tmp_path / "model.safetensors").read_bytes()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)
    transport = httpx2.MockTransport(mock.respond)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=transport))
    yield mock
    huggingface_hub.set_client_factory(_http.default_client_factory)
    clear_model_cache()


def test_load_downloads_default_file_and_reuses_it_when_unreachable(hub, network):
    for hub.is_reachable in (True, False):
        loaded = pointmend.load("hf://owner/name").network
        torch.testing.assert_close(loaded.state_dict(), network.state_dict())


def test_load_network_with_revision_and_file_downloads_that_file(hub):
    hub.files["v2", "small/fc.safetensors"] = hub.files.pop(("main", "model.safetensors"))
    assert load_network("hf://owner/name@v2/small/fc.safetensors").input_points == 8


@pytest.mark.parametrize(("command", "key"), [("train", "init"), ("evaluate", "ckpt")])
def test_compose_with_hub_model_keeps_uri_and_downloads_once(hub, command, key):
    config = compose(command, [f"{key}=hf://owner/name@main"])
    assert config[key] == "hf://owner/name@main"
    assert command == "evaluate" or config.model.output_points == 5
    assert hub.request_count == 2  # the metadata and the contents


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("hf://owner", "expected hf://OWNER/NAME[@REVISION][/FILE]"),
        ("hf://owner/absent", "no such repository"),
        ("hf://owner/name@absent", "the repository has no such revision"),
        ("hf://owner/name/absent.ckpt", "the repository has no absent.ckpt"),
    ],
)
def test_command_with_missing_hub_model_prints_one_line(hub, uri, message, run_failing_command):
    assert run_failing_command("evaluate", f"ckpt={uri}").startswith(f"error: {uri}: {message}")


def test_complete_with_unreachable_hub_prints_one_line(hub, tmp_path, run_failing_command, caplog):
    hub.is_reachable = False
    scan_path = tmp_path / "scan.xyz"
    scan_path.write_text("0 0 0\n1 0 0\n0 1 0\n")
    arguments = (scan_path, "-o", tmp_path / "out.ply", "--model", "hf://owner/name")
    assert run_failing_command("complete", *arguments) == (
        "error: hf://owner/name: model.safetensors is not in the cache, and the download failed: "
        "connection refused"
    )
    assert not caplog.records


def test_load_network_with_pickled_object_runs_nothing(hub, tmp_path):
    marker_path = tmp_path / "marker"

    class TouchOnLoad:
        def __reduce__(self):
            return Path.touch, (marker_path,)

    stream = io.BytesIO()
    torch.save({"state_dict": TouchOnLoad()}, stream)
    hub.files["main", "best.ckpt"] = stream.getvalue()
    with pytest.raises(InputError, match=r"best\.ckpt"):
        load_network("hf://owner/name/best.ckpt")
    assert not marker_path.exists()


def test_load_network_without_extra_names_it(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"^hf://owner/name: .*install pointmend\[hub\]$"):
        load_network("hf://owner/name")
