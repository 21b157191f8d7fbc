"""Compiles, without a GPU, each kernel that the Triton backend launches for typical calls.

It is a script, because a process has either Triton's compiler or its interpreter.
"""

import json
import re
from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from pointmend.ops.backends import triton as backend
from pointmend.ops.backends.triton import launch

# Compiling is slow, so each architecture gets one dtype and size.
CASES = {80: (torch.float64, 1, 1), 90: (torch.float32, 16384, 16)}


def call_operators(dtype, point_count, k):
    cloud = torch.zeros(2, point_count, 3, dtype=dtype)
    backend.knn(cloud, cloud.clone(), None, None, k)
    backend.ball_query(cloud, cloud, None, None, 0.1, k)
    backend.farthest_point_sample(cloud, None, k)
    indices = torch.zeros(2, point_count, k, dtype=torch.int64)
    distances = indices.to(dtype)
    lengths = None if k == 1 else torch.tensor([1, 2])
    backend.neighbor_distances_backward(distances, distances, indices, cloud, cloud, lengths, k > 1)

    large_cloud = cloud.new_zeros(1, 16384, 3)
    backend.nearest_both_ways(large_cloud, large_cloud, None, None)
    backend.farthest_point_sample(large_cloud, None, 8192)
    small_cloud = cloud.new_zeros(2, 2048, 3)
    backend.nearest_both_ways(small_cloud, small_cloud, None, lengths)
    backend.solve_assignment(small_cloud, small_cloud, None, 0.01)


def compile_kernels(architecture):
    """Use Triton's own argument binding, up to the point where it needs a device."""
    kernels = {}

    def compile_without_launch(kernel, program_count, *arguments, **options):
        options |= launch.KERNEL_OPTIONS
        compiled = kernel.warmup(*arguments, grid=(program_count,), **options)
        kernels[compiled.hash] = compiled

    mock_driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    driver.set_active(mock_driver)
    launch.launch_kernel = compile_without_launch
    call_operators(*CASES[architecture])
    return kernels.values()


if __name__ == "__main__":
    records = [
        {
            "name": kernel.name,
            "architecture": architecture,
            "cubin_bytes": len(kernel.asm["cubin"]),
            "uses_fma": bool(re.search(r"\b(fma|mad)\.r[nzmp]", kernel.asm["ptx"])),
        }
        for architecture in CASES
        for kernel in compile_kernels(architecture)
    ]
    print(json.dumps(records))
