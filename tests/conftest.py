"""Fixtures, markers and settings for all tests."""

import gc
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from pointmend.cli.main import main
from tests import processes  # noqa: F401 (it configures the fork server before any test starts it)

gc.set_threshold(20_000)  # as the command does

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or tracing looks for the driver at every operator

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if {"trained_run_directory", "real_data_directory"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


def pytest_collection_finish():
    gc.freeze()  # so that full collections skip the objects of imported libraries


def pytest_sessionfinish():
    gc.unfreeze()  # Triton reports what is never collected as leaks


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _use_temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POINTMEND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory that ``POINTMEND_TEST_DATA`` names. Without it, the test is skipped."""
    if not os.environ.get("POINTMEND_TEST_DATA"):
        pytest.skip("POINTMEND_TEST_DATA does not name a directory of real data")
    return Path(os.environ["POINTMEND_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def trained_run_directory(tmp_path_factory):
    """The directory of a tiny finished run."""
    from tests.helpers import TINY_RUN  # it imports Lightning, and so Triton

    run_directory = tmp_path_factory.mktemp("run é=1, b")
    assert main(["train", *TINY_RUN, "trainer.max_steps=3", f"run_dir={run_directory}"]) == 0
    return run_directory


@pytest.fixture
def best_checkpoint(trained_run_directory):
    """The path of that run's ``best.ckpt``."""
    return trained_run_directory / "checkpoints" / "best.ckpt"


@pytest.fixture
def run_failing_command(capsys):
    """A function that runs ``pointmend``, asserts that it fails with one line, and returns it."""

    def run_command(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run_command
