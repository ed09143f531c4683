"""The interpreter accepts much that the compiler does not, so the kernels are also compiled for real."""

import os
import subprocess
import sys
from pathlib import Path


def test_every_kernel_compiles_for_an_h100_and_fits_its_shared_memory(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-m", "tests.gpu.compiling"], Path(__file__).parents[2]
    done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shared = [line.split() for line in done.stdout.splitlines()]
    kernels = {"shuffle", "train_epoch", "tally", "forward", "judge", "backward", "descend"}
    assert {name for name, _ in shared} == kernels
    assert max(int(size) for _, size in shared) <= 227 * 1024
