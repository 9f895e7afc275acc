"""Names for the model work that a run needs, equal for runs that need the same. They only order a sweep's jobs.

A name that is too coarse or too fine costs time, never a result: replies are cached by their own content.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from ragunc.config import RunConfig
from ragunc.files import digest
from ragunc.pipelines import baselines
from ragunc.uncertainty.statistics import STATISTICS


def model_work(config: RunConfig, identity: dict[str, Any]) -> frozenset[str]:
    """`identity` is the study's."""
    answers = list(answer_sets(config, identity))
    further: list[Any] = []
    graded = [[identity["questions"], identity["answers"]]] if config.study == "evaluate" else list[Any](answers)
    if config.study == "adaptive" and config.pipeline.target is None:
        # The first set is closed-book, and the last has passages.
        scored = [answers[0], answers[-1]] if config.pipeline.name == "arbiter" else answers[:1]
        further = [[name, each] for name in scored for each in _scoring(config)]
    elif config.study == "adaptive" and config.pipeline.declared not in (baselines.never, baselines.always):
        further = [[answers, identity["prompt"], identity["policy"], config.seed]]
        graded += further
        if "fit" in identity["policy"]:  # The same for every data set that the fit is tested on.
            further.append([identity["model"], identity["policy"], identity["generation"], config.seed])
    if judge := identity.get("grader", {}).get("judge"):
        further += [[each, judge] for each in graded]
    return frozenset([*answers, *map(_name, further)])


def answer_sets(config: RunConfig, identity: dict[str, Any]) -> dict[str, int]:
    """The prompts in each set of plain answers, closed-book first. Samples and a pipeline's steps come on top."""
    if "model" not in identity:
        return {}
    asked = [config.study, identity["questions"], identity["limit"], identity["model"]]
    closed_book = [*asked, config.model_dump(mode="json", include={"prompt", "scoring", "generation"})]
    conditions = [closed_book]
    if "retriever" in identity:
        conditions.append([closed_book, identity["retriever"], identity.get("top_k"), config.position])
    train, test = identity["limit"] if config.study == "adaptive" else (0, identity["limit"])
    splits = {"test": test, **({"train": train} if train and config.pipeline.target is None else {})}
    return {_name([condition, split]): count for condition in conditions for split, count in splits.items()}


def _name(work: Any) -> str:
    return digest(work)[:12]


def _scoring(config: RunConfig) -> Iterator[Any]:
    ue = config.ue
    settings = {
        "samples": [ue.samples, config.seed],
        "verdict": ue.p_true_prompt,
        "background_embeddings": [ue.background, ue.background_size],
    }
    needs = [need for method in ue.methods for need in method.estimator.needs]
    # Beside a density, other scores skip the half of the training questions that it is fitted on.
    halves = ["second"] if "train_embeddings" in needs else ["first", "second"]
    for need, half in product(needs, halves):
        source, judge = (STATISTICS[need].source, STATISTICS[need].judge) if need in STATISTICS else (need, None)
        if source:
            yield [half, source, settings.get(source)]
        if source and judge:
            yield [half, source, settings.get(source), getattr(config.judges, judge)]
