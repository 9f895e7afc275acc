"""How many questions to label for a guarantee, counting those that never reach the gate's fit."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from ragunc.gates.gate import FittedGate
from ragunc.studies.bench import Bench


def counting_reserved(gate: FittedGate) -> FittedGate:
    """For a gate on a density score, which keeps half of the training questions to itself."""
    if not gate.guarantee or not gate.guarantee.needed:
        return gate
    guarantee = replace(gate.guarantee, needed=2 * gate.guarantee.needed)
    warnings = tuple(guarantee.statement if text == gate.guarantee.statement else text for text in gate.warnings)
    return replace(gate, guarantee=guarantee, warnings=warnings, metrics=gate.metrics | guarantee.metrics)


def file_size_advice(gate: FittedGate, bench: Bench) -> Iterator[str]:
    needed = gate.guarantee.needed if gate.guarantee else None
    if needed and (share := bench.identity["questions"].get("train_fraction")):
        yield (
            f"Those {needed} are training questions. At dataset.train_fraction={share:g} the rest are kept for "
            f"testing, so the data set needs about {ceil(needed / share)}."
        )
    if needed and (limit := bench.config.limit) and limit < needed:
        yield f"limit={limit} leaves fewer than the {needed} training questions that a guarantee needs: raise it."
