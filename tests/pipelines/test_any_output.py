"""What holds for every method, whatever the model says."""

import math
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.pipelines.methods import play

FORMS = [
    ("ircot", {}),
    ("fs_rag", {}),
    ("flare", {}),
    ("flare", {"variant": "original"}),
    ("dragin", {}),
    ("seakr", {"hops": "single"}),
    ("seakr", {"hops": "multi"}),
]
WORDS = ["Bath", "Bath.", "Bath.@0.1", "the@0.3", "So", "answer is", "answer is:", ".", "?!", "\n", "Q:", "  ", "J."]
OUTPUT = st.tuples(
    st.lists(st.sampled_from([*WORDS, "{x}", "</s>", "伦敦。", "\u00a0", "\u2028"]), max_size=6).map(" ".join),
    st.sampled_from([1, 1, 40]),
).map(lambda pair: " ".join([pair[0]] * pair[1]))
OUTPUTS = st.lists(OUTPUT, min_size=1, max_size=4)
MOST_REQUESTS = 300


def hostile(name, outputs, finds, **options):
    asked = []

    def checksum(text):
        return zlib.crc32(text.encode())

    def script(request):
        asked.append(request)
        assert len(asked) < MOST_REQUESTS
        return outputs[(checksum(request.prompt.text) + request.index) % len(outputs)]

    sizes = {} if name == "ircot" else {"max_tokens": 12}
    hits = None if finds else {}
    return play(name, script, scatter=lambda prompt: -float(checksum(prompt) % 7), hits=hits, **sizes, **options)


@pytest.mark.parametrize(("name", "options"), FORMS)
@settings(max_examples=30)
@given(outputs=OUTPUTS, finds=st.booleans())
def test_every_loop_ends_with_a_reason_and_a_score(name, options, outputs, finds):
    low = {"threshold": 0.0} if name == "dragin" else {}
    played = hostile(name, outputs, finds, **options, **low)
    assert played.answer.stopped
    assert math.isfinite(played.answer.uncertainty) or (name == "dragin" and played.answer.knows is False)
    assert all(query.strip() for query in played.queries)


@pytest.mark.parametrize(("name", "options"), FORMS[2:])
@settings(max_examples=15)
@given(outputs=OUTPUTS)
def test_the_score_is_on_the_thresholds_scale_and_independent_of_it(name, options, outputs):
    thresholds = (-6.5, -2.5, 0.5) if name == "seakr" else (0.0, 0.3, 1.0)
    answers = [hostile(name, outputs, True, threshold=threshold, **options).answer for threshold in thresholds]
    assert len({answer.uncertainty for answer in answers}) == 1
    for threshold, answer in zip(thresholds, answers, strict=True):
        if options.get("hops") == "single" or (name, options) == ("flare", {}):
            assert answer.knows == (answer.uncertainty <= threshold)
        elif name != "seakr" and answer.uncertainty > threshold:
            assert not answer.knows
