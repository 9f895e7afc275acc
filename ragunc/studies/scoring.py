"""Uncertainty scores of answers, made the same way for a run and for the gate that it exports."""

from ragunc.config import RunConfig, Setup
from ragunc.errors import Incompatible
from ragunc.models.factory import LanguageModel
from ragunc.pipelines.choice_kit import CHOICE_STATISTICS
from ragunc.pipelines.kit import Answer, Kit
from ragunc.uncertainty.scorer import Scored, Scorer, Subject


def open_scorer(config: RunConfig | Setup, model: LanguageModel, *, multiple_choice: bool) -> Scorer:
    if multiple_choice and any({*method.estimator.needs} - {*CHOICE_STATISTICS} for method in config.ue.methods):
        raise Incompatible(
            f"ue={config.ue.name} needs a written answer, and a multiple-choice one is picked from the options' "
            "probabilities: use ue=mean_entropy, max_probability, margin or p_true, or set dataset.kind=open."
        )
    return Scorer(config.ue, config.judges, model, seed=config.seed, device=config.device, cache_dir=config.cache_dir)


def subject_of(question_id: str, kit: Kit, answer: Answer) -> Subject:
    assert answer.generation is not None
    return Subject(question_id, kit.question, kit.request(kit.prompt(answer.passages)), answer.generation)


def scores_of(question_id: str, scored: Scored | None) -> dict[str, float]:
    return {name: by_id[question_id] for name, by_id in scored.values.items()} if scored else {}
