import gzip
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragunc.retrieval.masking import mask_answer


@pytest.mark.parametrize(
    "give_away",
    [
        "Ans. is C",
        "Ans: B.",
        "Answer- D.",
        "Ans-a.",
        "Ans. is 'a' i.e.",
        "Ans. is ‘d’ i.e.,",
        "(c)",
        "the correct option is B",
        "The answer is option (b):",
        "ANSWER: C",
        "Ans.b)",
        "Options A & B -",
        "(Option c)",
    ],
)
def test_a_give_away_goes_wherever_it_stands(give_away):
    assert mask_answer(f"{give_away} Insulin lowers glucose.") == "Insulin lowers glucose."
    assert mask_answer(f"It is a hormone. {give_away} Insulin acts.") == "It is a hormone. Insulin acts."
    assert mask_answer(f"It is a hormone. {give_away}") == "It is a hormone."


@pytest.mark.parametrize(
    ("explanation", "masked"),
    [
        ("Ans. BInsulin lowers glucose", "Insulin lowers glucose"),
        ("B i.e. Insulin", "Insulin"),
        ("C. Insulin", "Insulin"),
        ("Ans. A. Vitamin A", "Vitamin A"),
        ("Answer- A. B-cells", "B-cells"),
        ("Ans.C.340 per day", "340 per day"),
        ("Ans: C. -70 mV", "-70 mV"),
        ("Ans: C. .5 mg", ".5 mg"),
        ("Ans. b. >10 mm", ">10 mm"),
        ("Answer- B", ""),
    ],
)
def test_the_text_of_the_answer_stays(explanation, masked):
    assert mask_answer(explanation) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Vitamin A deficiency",
        "Answering a call",
        "Ansa cervicalis",
        "A child with hepatitis B. It means a lot in humans. A trial followed.",
        "The answer is a fall in pressure",
        "The answer is D-dimer",
        "The answer is E. coli",
        "The answer is B12",
        "So the answer is B cells",
        "C. difficile causes colitis",
        "In the ANS B fibres are preganglionic",
        "Lipoprotein (a), Lp(a) and cytosine (C)",
        "Other options, e.g. surgery",
        "Heparin is the drug of choice. A bolus comes first.",
        "  Two  spaces\n",
    ],
)
def test_other_text_is_untouched(text):
    assert mask_answer(text) == text


@given(st.lists(st.sampled_from(["Ans", "is", "option", "(b)", "a", "C", ".", "-", " ", "\n", "insulin", "42"])))
def test_only_labels_and_letters_are_ever_removed(pieces):
    text = "".join(pieces)
    assert re.findall("insulin|42", mask_answer(text)) == re.findall("insulin|42", text)


def names_letter(text, letter):
    """Cruder and wider than the mask: the letter soon after a telling word, in brackets, or opening the text."""
    alone = rf"\b(?:{letter.upper()}(?![a-z0-9])|{letter}\b(?! [a-z]{{3}}))"
    return re.search(rf"(?i:\bans\b|answer|option).{{0,12}}?{alone}|\((?i:{letter})\)|^(?i:{letter})(\.| i\.e)", text)


def test_real_explanations_stop_naming_the_right_letter(real_data):
    with gzip.open(real_data / "medical/medmcqa/dev.json.gz", "rt") as stream:
        pairs = [(row["exp"], "abcd"[row["cop"] - 1]) for row in map(json.loads, stream) if row["exp"]]
    before = sum(bool(names_letter(text, letter)) for text, letter in pairs)
    after = sum(bool(names_letter(mask_answer(text), letter)) for text, letter in pairs)
    removed = sum(len(text) - len(mask_answer(text)) for text, _ in pairs) / sum(len(text) for text, _ in pairs)
    assert len(pairs) == 2206
    assert (before, after) == (1117, 1)
    assert removed < 0.01
