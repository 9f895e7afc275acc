"""What runs must have in common to stand side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from ragunc.files import digest
from ragunc.reporting.records import Record

Flat = dict[str, Any]

# In the paper each method searches in its own way, so these describe a method and not the retriever that all share.
QUERY_KEYS = ("other_field_weight", "drop_question_words", "drop_duplicates")
_SETTING_LABELS = ("model", "prompt", "retriever", "corpus", "top_k", "chunk", "evidence", "max_length", "grader")
_RETRIEVAL = ("retriever", "corpus", "top_k", "chunk", "evidence", "max_length", "position")
_WORDS = {"study=adaptive": "", "study=evaluate": "answers made elsewhere", "rag_answers=null": "(one set alone)"}
_OF_METHOD = ("policy", "scores", "classifier", "folds")
_OF_QUESTIONS = ("questions", "limit", "answers", "prompt", "grader", "before_question")


def flat(section: Mapping[str, Any], prefix: str = "") -> Flat:
    found: Flat = {}
    for key, value in section.items():
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return found


def configured(record: Record, *groups: str) -> Flat:
    return flat({group: record.config[group] for group in groups if group in record.config})


def setting(record: Record) -> Flat:
    """Equal for runs that differ only in their method and their questions.

    It takes whatever the run's identity holds besides those, so that a key added later keeps runs apart by default.
    """
    identity = {key: value for key, value in record.info["identity"].items() if key not in _OF_METHOD + _OF_QUESTIONS}
    # The identities of these vary with the data set, so the config stands in for them.
    from_config = ["grader", "prompt"] if record.study == "adaptive" else ["grader"]
    from_config += ["position"] if "retriever" in identity else []
    if "retriever" in identity and configured(record, "retriever").get("retriever.kind") == "evidence":
        del identity["retriever"]
        from_config.append("retriever")
    details = flat(identity) | configured(record, *from_config)
    found = {key: value for key, value in details.items() if key.rpartition(".")[2] not in (*QUERY_KEYS, "path")}
    labels = {key: record.labels[key] for key in _SETTING_LABELS if key in record.labels}
    labels |= {"dataset.kind": "multiple_choice"} if is_multiple_choice(record) else {}
    return {"study": record.study, **labels} | found | ({"rag_answers": "null"} if _lone_answers(record) else {})


def is_multiple_choice(record: Record) -> bool:
    return record.info["identity"].get("grader", {}).get("name") == "key"


def without_retrieval(keys: Flat) -> Flat:
    return {key: value for key, value in keys.items() if key.partition(".")[0] not in _RETRIEVAL}


def footing(record: Record) -> dict[str, str]:
    """Within a setting, what the runs of one column share: digests, by what each is of."""
    identity = record.info["identity"]
    prompts, grader = identity.get("prompt"), dict(identity.get("grader") or {})
    # A sheet of grades grows with each method that is graded, so what must agree is its verdict on shared answers.
    if grader.pop("grades", None):
        grader["closed_book"] = record.metrics.get("never_accuracy")
    if _lone_answers(record):
        return {"questions": record.questions}
    return {
        "questions": record.questions,
        # The second prompt is the method's own.
        "demonstrations": digest(prompts[0] if isinstance(prompts, list) else prompts),
        "answers": digest(identity.get("answers")),
        "grades": digest(grader),
    }


def names(settings: Sequence[Flat]) -> list[str]:
    """For each of distinct settings, few keys that tell it from the others. Labels come first, being readable."""
    present = dict.fromkeys(key for each in settings for key in each)
    shown: list[list[str]] = [[] for _ in settings]
    alike = [list(range(len(settings)))]
    first = ("study", "dataset.kind", *_SETTING_LABELS)
    for key in sorted(present, key=lambda key: ((*first, key).index(key), "." in key)):
        parted: list[list[int]] = []
        for group in alike:
            by_value: dict[str, list[int]] = {}
            for index in group:
                by_value.setdefault(repr(settings[index].get(key)), []).append(index)
            for index in group if len(by_value) > 1 else ():
                if key in settings[index] and (word := _word(key, settings[index])):
                    shown[index].append(word)
            parted += by_value.values()
        alike = parted
    return [" ".join(words) or describe(each) for words, each in zip(shown, settings, strict=True)]


def _word(key: str, keys: Flat) -> str:
    if key == keys["study"]:
        return f"(the study's version {keys[key]})"
    word = f"{key}={brief(keys[key])}"
    return _WORDS.get(word, word)


def describe(keys: Flat) -> str:
    if keys["study"] == "evaluate":
        return "answers made elsewhere" + (f", grader={keys['grader']}" if "grader" in keys else "")
    return " ".join(f"{key}={keys[key]}" for key in ("dataset.kind", *_SETTING_LABELS) if key in keys)


def brief(value: Any) -> str:
    """A long value ends in a digest, so that two that begin alike still differ."""
    text = " ".join(str(value).split())
    return text if len(text) <= 32 and text == str(value) else f"{text[:20]}…{digest(value)[:4]}"


def _lone_answers(record: Record) -> bool:
    return record.study == "evaluate" and "always_accuracy" not in record.metrics
