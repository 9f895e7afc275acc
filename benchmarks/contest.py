"""Us against a peer on the same work: the peer at its fastest setting, the results compared, the ratios printed."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.conditions import Conditions, from_words
from benchmarks.meter import Meter, Reading, isolated, product_rate

FLOAT32_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Agreement:
    holds: bool
    description: str


@dataclass(frozen=True)
class Contest:
    prepare: Callable[[Conditions], Any]
    """Makes the work, which is not timed."""
    ours: Callable[..., None]
    """Takes the meter, the conditions and the work, and reads the meter once for each goal."""
    peer: Callable[..., None]
    """Likewise, and takes our last result and a batch size too."""
    peer_name: str
    batch_sizes: Sequence[int]
    """Those that the peer tries. With only one, it takes no batches."""
    goals: Mapping[str, float]
    """The name of each reading, and how many times faster we mean to be."""
    compare: Callable[[Conditions, Any, Any], Agreement]


def main(*contests: Contest) -> None:
    with from_words(sys.argv[1:]) as conditions:
        rate, hardware = isolated(product_rate, conditions.device, conditions.dtype)
        print(f"{conditions.model}, {conditions.dtype}, {hardware}: matrix products reach {rate / 1e9:,.0f} GFLOP/s")
        agreed = [_hold(contest, conditions, rate) for contest in contests]
    sys.exit(None if all(agreed) else "The results differ, so the ratios mean nothing.")


def _hold(contest: Contest, conditions: Conditions, rate: float) -> bool:
    work = isolated(contest.prepare, conditions)
    ours = isolated(_readings, contest.ours, Meter(conditions.device), conditions, work)

    def peer(size: int, lend_products: bool) -> list[Reading]:
        meter = Meter(conditions.device, lend_products=lend_products)
        return isolated(_readings, contest.peer, meter, conditions, work, ours[-1].result, size)

    # Our kernel is no setting of the peer's. Lending it shows how much of the ratio comes from work not done.
    lendable = conditions.device == "cpu" and conditions.dtype == "float32"
    sizes = conditions.batches if conditions.batches and len(contest.batch_sizes) > 1 else contest.batch_sizes
    sides = {
        contest.peer_name + (" on our kernel" if lent else ""): {size: peer(size, lent) for size in sizes}
        for lent in ((False, True) if lendable else (False,))
    }
    agreed = True
    for number, (name, goal) in enumerate(contest.goals.items()):
        own = ours[number]
        print(f"\n{name} (goal: {goal:g} times as fast)")
        print(f"  {'':<48}{'s':>8}{'CPU s':>8}{'TFLOP':>8}{'peak MB':>9}")
        print(f"{_row('ragunc', own)}   {own.operations / own.seconds / rate:.0%} of the matrix-product rate")
        for side, tried in sides.items():
            fastest = min(tried, key=lambda size: tried[size][number].seconds)
            for size, readings in tried.items():
                other = readings[number]
                ratios = (
                    f"   {other.seconds / own.seconds:.1f}x, in CPU time {other.cpu_seconds / own.cpu_seconds:.1f}x"
                )
                print(_row(f"{side}, batches of {size}", other) + (ratios if size == fastest else ""))
            agreement = contest.compare(conditions, own.result, tried[fastest][number].result)
            print(f"    {'agrees' if agreement.holds else 'DIFFERS'}: {agreement.description}", flush=True)
            agreed &= agreement.holds
    return agreed


def _readings(side: Callable[..., None], meter: Meter, *arguments: Any) -> list[Reading]:
    side(meter, *arguments)
    return meter.readings


def _row(name: str, reading: Reading) -> str:
    times = f"{reading.seconds:8.1f}{reading.cpu_seconds:8.1f}"
    return f"  {name:<48}{times}{reading.operations / 1e12:8.2f}{reading.peak_megabytes:9,.0f}"


def tolerance(conditions: Conditions) -> float:
    """For a log-probability. Half precision keeps two or three digits of a logit."""
    return FLOAT32_TOLERANCE if conditions.dtype == "float32" else 0.5


def largest_gap(own: ArrayLike, other: ArrayLike) -> float:
    """Infinite where a value is NaN or has no partner, since `max` would pass over the one and NumPy repeat a value."""
    if np.shape(own) != np.shape(other):
        return np.inf
    gap = float(np.abs(np.subtract(own, other)).max(initial=0))
    return np.inf if np.isnan(gap) else gap
