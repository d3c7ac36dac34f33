import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def on_two_processes(*arguments):
    """Run a module on two CPU processes that talk over loopback."""
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return on_one_process(*launcher, *loopback, "-m", *arguments)


def on_one_process(*arguments):
    """Run a module on one thread, since the number of threads changes the order of sums and so their rounding."""
    finished = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert finished.returncode == 0, finished.stderr[-5000:]
    return finished
