"""The paper's sweeps give each cell the published values of its own pipeline and data set."""

import pytest
from hydra import compose, initialize_config_dir

from ragunc.cli.compose import compose_config, to_config
from ragunc.errors import Incompatible, UserError
from ragunc.files import CONF

SIX = ("nq", "squad", "triviaqa", "2wiki", "hotpotqa", "musique")
SUMMED, BEST_FIELD, PLAIN = (1.0, True, True), (0.5, False, False), (1.0, False, False)
IRCOT = {"passages": 6, "max_passages": 15, "max_sentences": 10}
T5_LARGE = {"name": "google-t5/t5-large", "epochs": 25, "learning_rate": 3e-5, "batch_size": 32, "max_length": 384}
ROWEN = {"rewordings": 6, "threshold": 0.5, "passages": 1, "temperature": 1.0}
PUBLISHED = [
    ("never", "nq", 15, PLAIN, {}),
    ("always", "squad", 15, SUMMED, {}),
    ("ircot", "musique", 15, SUMMED, IRCOT),
    ("adaptive_rag", "2wiki", 15, SUMMED, {"multi_step": IRCOT, "router": {**T5_LARGE, "revision": None}}),
    ("fs_rag", "triviaqa", 6, BEST_FIELD, {"passages": 3, "max_tokens": 64}),
    ("fs_rag", "hotpotqa", 8, BEST_FIELD, {"passages": 3, "max_tokens": 100}),
    ("flare", "nq", 6, BEST_FIELD, {"passages": 3, "max_tokens": 64, "threshold": 0.1}),
    ("flare", "hotpotqa", 8, BEST_FIELD, {"passages": 3, "max_tokens": 100, "threshold": 0.1}),
    ("dragin", "2wiki", 6, BEST_FIELD, {"passages": 3, "max_tokens": 64, "threshold": 1.0, "query_words": 25}),
    ("dragin", "hotpotqa", 8, BEST_FIELD, {"passages": 3, "max_tokens": 100, "query_words": 35}),
    ("seakr", "squad", 10, BEST_FIELD, {"samples": 20, "threshold": -6, "single_hop_passages": 10, "passages": 3}),
    ("rowen_cl", "nq", 15, PLAIN, {**ROWEN, "variant": "cl"}),
    ("rowen_cm", "musique", 15, PLAIN, {**ROWEN, "variant": "cm"}),
    ("rowen_hybrid", "hotpotqa", 15, PLAIN, {**ROWEN, "variant": "hybrid", "alpha": 1.0}),
]


def cell(experiment, *overrides):
    """Its config, and the sweep's axes."""
    given = [f"+experiment=moskvoretskii_{experiment}", *overrides]
    with initialize_config_dir(str(CONF), version_base="1.3"):
        composed = compose("config", given, return_hydra_config=True)
    return to_config(composed, given), {key: each.split(",") for key, each in composed.hydra.sweeper.params.items()}


@pytest.mark.parametrize(("name", "dataset", "shots", "query_form", "parameters"), PUBLISHED)
def test_a_cell_has_its_published_values(name, dataset, shots, query_form, parameters):
    config, axes = cell("pipelines", f"pipeline={name}", f"dataset={dataset}")
    assert set(axes["pipeline"]) == {row[0] for row in PUBLISHED}
    assert tuple(axes["dataset"]) == SIX
    assert (config.study, config.prompt.name, config.prompt.shots, config.top_k) == ("adaptive", "cot", 15, 15)
    assert config.method_prompt.shots == shots
    assert (config.corpus.name, config.chunk.size) == ("wikipedia", None)
    assert config.model.name == "meta-llama/Llama-3.1-8B-Instruct"
    verifier, search = config.pipeline.verifier, config.retriever
    assert (verifier.name, verifier.quantization) == ("Qwen/Qwen2.5-72B-Instruct", "4bit")
    assert (search.other_field_weight, search.drop_question_words, search.drop_duplicates) == query_form
    assert config.pipeline.parameters.model_dump(include=set(parameters)) == parameters
    assert config.pipeline.fit_on == (SIX if name == "adaptive_rag" else None)


@pytest.mark.parametrize("name", ["adaptive_rag", "dragin"])
def test_a_transfer_cell_differs_from_the_comparisons_only_in_what_it_is_fitted_on(name):
    chosen = (f"pipeline={name}", "dataset=hotpotqa")
    transfer, axes = cell("transfer", *chosen, "pipeline.fit_on=2wiki")
    assert tuple(axes["dataset"]) == tuple(axes["pipeline.fit_on"]) == SIX
    assert {"adaptive_rag", "flare", "dragin", "seakr"} <= set(axes["pipeline"])
    expected = cell("pipelines", *chosen)[0].model_dump()
    expected["pipeline"]["fit_on"] = ("2wiki",)
    assert transfer.model_dump() == expected


def test_the_users_own_values_win_over_the_presets():
    own = ["retriever=bm25", "model=smollm2_135m", "model@pipeline.verifier=smollm2_360m", "topk=t1", "prompt.shots=2"]
    config, _ = cell("pipelines", "pipeline=flare", "dataset=hotpotqa", "pipeline.passages=4", *own)
    assert (config.retriever.name, config.top_k, config.prompt.shots) == ("bm25", 1, 2)
    assert (config.model.name[-13:], config.pipeline.verifier.name[-13:]) == ("135M-Instruct", "360M-Instruct")
    assert (config.pipeline.parameters.passages, config.pipeline.parameters.max_tokens) == (4, 100)


@pytest.mark.parametrize(
    ("overrides", "kind", "message"),
    [
        (["pipeline=gated", "pipeline.fit_on=self"], Incompatible, "pipeline.fit_on=null"),
        (["pipeline=flare", "pipeline.fit_on=[]"], UserError, "must be null, self"),
        (["pipeline=rowen_cl", "pipeline.rewordings=0"], UserError, "pipeline.rewordings=0"),
        (["pipeline=rowen_cl", "pipeline.prompts.translate=Translate"], UserError, "translate.*must hold {question}"),
        (["pipeline=rowen_cm", "~model@pipeline.verifier"], UserError, "needs a second model"),
        (["pipeline=adaptive_rag", "pipeline.router.epochs=0"], UserError, "pipeline.router.epochs=0"),
    ],
)
def test_wrong_values_are_refused_with_the_config(overrides, kind, message):
    with pytest.raises(kind, match=message):
        compose_config(["study=adaptive", *overrides])
