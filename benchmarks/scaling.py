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
        (metrics,) = Path(folder).glob("runs/*/metrics.json")
        return Measured(json.loads(metrics.read_text())["n"], seconds, megabytes(usage))


def main() -> None:
    with from_words(sys.argv[1:]) as conditions:
        if not conditions.data.is_dir():
            print("The demo has too few questions to scale: set data= to measure this.")
            return
        print(f"{conditions.model}, {conditions.dtype} (goal: time about linear, memory less than 25% more)")
        for name, overrides in WORK.items():
            base = conditions.questions or QUESTIONS
            one, few, many = (measure(conditions, conditions.real(*overrides), size) for size in (1, base, 10 * base))
            print(f"\n{name:<36}{'s':>8}{'peak MB':>9}  ms for each question after the first")
            for each in (one, few, many):
                further = (each.seconds - one.seconds) / max(each.questions - 1, 1)
                figures = f"{each.seconds:8.1f}{each.peak_megabytes:9,.0f}" + f"{further * 1000:6.0f}" * (each != one)
                print(f"  {f'limit={each.questions}':<34}{figures}")
            print(f"  {'growth':<42}{many.peak_megabytes / few.peak_megabytes - 1:+9.0%}", flush=True)


if __name__ == "__main__":
    main()
