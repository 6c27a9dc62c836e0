"""Run a command, and print its wall time and peak memory. Needs Linux or macOS.

python benchmarks/measure.py raterseg audit DATA -o DIR
"""

import os
import subprocess
import sys
import time


def measure(command: list[str], quiet: bool = False) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL if quiet else None)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{time.perf_counter() - start:.1f} s, {peak / 2**20:,.0f} MiB"


if __name__ == "__main__":
    print(f"Measured: {measure(sys.argv[1:])}")
