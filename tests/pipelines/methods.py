"""The methods at their configured defaults, and scripted attention and states for those that read them."""

import math
import re
from functools import cache

import numpy as np

from ragunc.cli.compose import compose_config
from ragunc.engine.replies import Attention, Gram
from tests.pipelines import scripted

NAMES = ("ircot", "fs_rag", "flare", "dragin", "seakr")


@cache
def configured(name):
    return compose_config(["study=adaptive", f"pipeline={name}", "top_k=2"])


def method(name, **changed):
    """The pipeline and its parameters."""
    config = configured(name).pipeline
    return config.declared, {**dict(config.parameters), **changed}


def play(name, script, *, received=None, paid=None, scatter=None, hits=None, kit=None, **changed):
    """`received` and `paid` give a word's attention, 1 unless listed; `scatter` gives a prompt's eigenscore."""
    pipeline, parameters = method(name, **changed)

    def attention(weights, context, request):
        pieces = [*context, *map(scripted.piece_of, request.token_ids)]
        values = [(weights or {}).get(piece.strip(), 1.0) for piece in pieces]
        return Attention(prompt_tokens=len(context) or len(pieces), weights=values, pieces=pieces)

    def states(request):
        eigenvalue = math.exp(scatter(request.prompt.text) if scatter else 0) - parameters["ridge"]
        return Gram(prompt_tokens=1, gram=(eigenvalue * np.eye(len(request.samples))).tolist())

    model = scripted.model(
        script,
        attention_received=lambda request: attention(received, [], request),
        attention_paid=lambda request: attention(paid, re.findall(r"\s*\S+", request.prompt.text), request),
        compare_states=states,
    )
    return scripted.play(pipeline, model, hits=hits, kit=kit, **parameters)
