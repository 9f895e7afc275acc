"""Time and peak memory of the whole command, at some number of questions and at ten times as many.

python -m benchmarks.scaling [KEY=VALUE ...]
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.conditions import Conditions, from_words
from benchmarks.meter import megabytes

QUESTIONS = 100
WORK = {
    "Option scoring, MedMCQA": (
        "retriever=none",
        "dataset=medmcqa",
        "dataset.path='{data}/medical/medmcqa/dev.json.gz'",
    ),
    "Greedy answers, Natural Questions": (
        *("study=adaptive", "pipeline=never", "prompt.demonstrations=hotpotqa", "prompt.shots=4"),
        *("generation.max_new_tokens=20", "dataset=file", "dataset.train_fraction=0.1"),
        "dataset.path='{data}/open_qa/with_gold/nq-open-oracle.jsonl.gz'",
    ),
}


@dataclass(frozen=True)
class Measured:
    questions: int
    seconds: float
    model_seconds: float
    peak_megabytes: float


def measure(conditions: Conditions, overrides: list[str], questions: int) -> Measured:
    with TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "ragunc.run", *conditions.overrides, *overrides, f"limit={questions}"]
        started = time.perf_counter()
        with subprocess.Popen(
            [*line, f"output_dir='{folder}'"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as child:
            errors = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit(errors)
        (run,) = Path(folder).glob("runs/*/run.json")
        answered = json.loads(run.with_name("metrics.json").read_text())["n"]
        return Measured(answered, seconds, json.loads(run.read_text())["model_seconds"], megabytes(usage))


def main() -> None:
    with from_words(sys.argv[1:]) as conditions:
        if not conditions.data.is_dir():
            print("The demo has too few questions to scale: set data= to measure this.")
            return
        print(f"{conditions.model}, {conditions.dtype} (goal: time about linear, memory less than 25% more)")
        for name, overrides in WORK.items():
            sizes = (conditions.questions or QUESTIONS, 10 * (conditions.questions or QUESTIONS))
            few, many = (measure(conditions, conditions.real(*overrides), size) for size in sizes)
            print(f"\n{name:<36}{'s':>8}{'model s':>9}{'peak MB':>9}")
            for each in (few, many):
                figures = f"{each.seconds:8.1f}{each.model_seconds:9.1f}{each.peak_megabytes:9,.0f}"
                print(f"  {f'{each.questions:,} questions':<34}{figures}")
            times = f"{many.seconds / few.seconds:7.1f}x{many.model_seconds / few.model_seconds:8.1f}x"
            print(f"{'':<36}{times}{many.peak_megabytes / few.peak_megabytes - 1:+9.0%}", flush=True)


if __name__ == "__main__":
    main()
