"""Wall time and peak memory of whole commands, each against a budget for two cores."""

import os
import subprocess
import sys
import time

import pytest


@pytest.mark.parametrize(
    ("line", "seconds", "runs"),
    [
        ("--help", 0.5, 5),
        ("plugins", 1, 5),
        ("run quickstart", 90, 1),
        ("sample nmm -o samples.zarr --horizon 300 -n 1.1e6", 90, 1),
    ],
)
def test_a_command_keeps_its_budget(line, seconds, runs, tmp_path):
    # An empty cache makes every kernel compile.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command, times = [sys.executable, "-m", "relam", *line.split()], []
    for _ in range(runs):
        start = time.monotonic()
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        times.append(time.monotonic() - start)
        assert status == 0
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"\nrelam {line}: {min(times):.2f} s, {gigabytes:.2f} GB")
    assert min(times) < seconds
    assert gigabytes < 2
