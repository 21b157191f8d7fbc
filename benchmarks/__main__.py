"""Run every benchmark for this machine, each in its own process, so that none warms up another."""

import os
import subprocess
import sys

import torch

CPU_BENCHMARKS = ["steps", "operators", "pipeline", "commands", "precision", "conditions", "report"]
GPU_BENCHMARKS = ["gpu"]
REAL_DATA_BENCHMARKS = ["solids", "strays"]


def main() -> None:
    """Run the benchmarks that apply to this machine's device and data."""
    device_benchmarks = GPU_BENCHMARKS if torch.cuda.is_available() else CPU_BENCHMARKS
    names = [*device_benchmarks, "loading", "conditions", "large_scans", "scenes"]
    if os.environ.get("POINTMEND_TEST_DATA"):
        names += REAL_DATA_BENCHMARKS
    for name in names:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
        print()


if __name__ == "__main__":
    main()
