"""Time, memory and size of a report on 1,000 synthetic runs of 500 questions, shaped like the two papers' grids.

python -m benchmarks.report [--runs 1000] [--questions 500] [--folder DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.synthetic_runs import Sweep

LIMITS = {"CPU seconds": 120, "peak memory, MB": 2000, "page, MB": 20}


def measure(folder: Path) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "ragunc.report", f"output_dir={folder}"])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The report failed.")
    return {
        "wall seconds": time.perf_counter() - started,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "peak memory, MB": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        "page, MB": (folder / "report" / "index.html").stat().st_size / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--questions", type=int, default=500)
    parser.add_argument("--folder", type=Path, help="keeps the runs and the report, and reuses runs that are there")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        if not (folder / "runs").exists():
            Sweep(folder, given.questions).papers(given.runs)
        figures = measure(folder)
    for name, value in figures.items():
        print(f"{name}: {value:,.1f}" + (f" (limit {LIMITS[name]:,})" if name in LIMITS else ""))
    sys.exit(any(figures[name] > limit for name, limit in LIMITS.items()))


if __name__ == "__main__":
    main()
