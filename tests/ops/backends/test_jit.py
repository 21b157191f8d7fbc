"""The kernel decorator, and running the mesh kernels with ``NUMBA_DISABLE_JIT=1``."""

import numba
import numpy as np
import pytest
from numba.core.registry import CPUDispatcher
from torch.testing import assert_close

from pointmend.geometry.scanner import DepthCamera, sample_camera_pose
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.ops.backends.numba.jit import jit_kernel
from pointmend.synthetic.occupancy import compute_occupancy
from pointmend.synthetic.shapes.primitives import make_box

pytestmark = pytest.mark.slow


def test_jit_kernel_with_jit_disabled_returns_python_function(monkeypatch):
    def increment(value):
        return value + 1

    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert jit_kernel(increment) is increment


def test_jit_kernel_without_cache_directory_still_compiles(monkeypatch):
    def raise_no_locator(_dispatcher):
        raise RuntimeError("cannot cache function: no locator available")

    monkeypatch.setattr(CPUDispatcher, "enable_caching", raise_no_locator)
    assert jit_kernel(lambda value: value + 1)(1) == 2


def test_mesh_kernels_as_python_functions_match_compiled(monkeypatch):
    def run_mesh_kernels():
        rng = np.random.default_rng(0)
        camera = DepthCamera(32, 24, 20.0)
        mesh = make_box((0, 1), (0, 2), (0, 3)).normalised()
        pose = sample_camera_pose(rng)
        points = sample_surface(mesh, 50, rng)
        scans = (camera.scan_mesh(mesh, pose), camera.scan_cloud(points, pose, 0.05))
        return points, *scans, compute_occupancy(mesh, points * rng.uniform(0.5, 1.5, (50, 1)))

    expected = run_mesh_kernels()
    monkeypatch.setattr(CPUDispatcher, "__call__", lambda kernel, *args: kernel.py_func(*args))
    assert_close(run_mesh_kernels(), expected)
