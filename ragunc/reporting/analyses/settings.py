"""Which runs may share an analysis: those that differ in nothing but data set, method and classifier."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragunc.reporting.records import Record

Facts = dict[str, Any]
"""What a run depends on, by a name that a reader knows. Runs agree if they are equal in the facts that both have."""

_VARIED_LABELS = ("dataset", "pipeline", "ue", "classifier", "fit_on", "verifier")
_CHOICES = ("name", "target")
# The parts of a run's identity that can change with the data set, as demonstrations and gold passages do.
_OF_THE_DATA_SET = ("questions", "limit", "prompt", "retriever", "grader")


@dataclass(frozen=True, eq=False)
class Setting:
    datasets: dict[Record, str]
    """Its runs, each with the name of its data set."""
    facts: Facts

    @property
    def first(self) -> Record:
        return next(iter(self.datasets))

    @property
    def description(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.first.labels.items() if key not in _VARIED_LABELS)

    @property
    def accuracy(self) -> str:
        """What to call the share of right answers."""
        grader = _grader(self.first)
        return {"in_accuracy": "In-Accuracy", "key": "Accuracy"}.get(grader, f"Accuracy (grader {grader})")

    def differences(self, other: "Setting") -> list[str]:
        keys = [key for key in self.facts if key in other.facts and self.facts[key] != other.facts[key]]
        return ["the study's version" if key == "adaptive" else key for key in keys] or ["its settings"]


def gate_settings(records: Sequence[Record]) -> list[Setting]:
    """Largest first."""
    gates = [r for r in records if r.study == "adaptive" and r.labels.get("pipeline") == "gated" and r.has("outcomes")]
    return _settings(gates, _gate_facts)


def pipeline_settings(records: Sequence[Record]) -> list[Setting]:
    """Of the pipelines that were fitted on one data set. Largest first."""
    fitted = [r for r in records if r.study == "adaptive" and "fit_on" in r.labels]
    return _settings([r for r in fitted if len(_sources(r)) == 1], _pipeline_facts)


def _settings(records: Sequence[Record], facts_of: Callable[[Record, str], Facts]) -> list[Setting]:
    names = _dataset_names(records)
    groups: dict[str, dict[Record, Facts]] = defaultdict(dict)
    # Of settings with equally many runs, the one with more questions then wins.
    for record in sorted(records, key=lambda record: (-record.metrics["n"], record.path)):
        common = _encoded(_common_facts(record))
        groups[json.dumps(common, sort_keys=True)][record] = common | _encoded(facts_of(record, names[record]))
    settings = [
        Setting({r: names[r] for r in part}, {key: value for r in part for key, value in group[r].items()})
        for group in groups.values()
        for part in _agreeing(group)
    ]
    return sorted(settings, key=lambda setting: -len(setting.datasets))


def _agreeing(facts: Mapping[Record, Facts]) -> Iterator[list[Record]]:
    """The runs that hold the commonest value of each fact, and then likewise of the rest."""
    left = list(facts)
    while left:
        kept = left
        for key in dict.fromkeys(key for record in left for key in facts[record]):
            if len(values := Counter(facts[record][key] for record in kept if key in facts[record])) > 1:
                commonest = values.most_common(1)[0][0]
                kept = [record for record in kept if facts[record].get(key, commonest) == commonest]
        yield kept
        taken = set(kept)
        left = [record for record in left if record not in taken]


def _common_facts(record: Record) -> Facts:
    identity = record.info["identity"]
    facts = {key: value for key, value in record.labels.items() if key not in _VARIED_LABELS}
    facts |= {key: [facts.get(key), identity[key]] for key in identity if key not in (*_OF_THE_DATA_SET, "policy")}
    grader = _grader(record)
    return facts | {"grader": [grader, None if grader == "file" else identity.get("grader")]}


def _gate_facts(record: Record, dataset: str) -> Facts:
    policy, classifier = _policy(record), record.config["classifier"]
    scores = policy.get("scores", {})
    facts = {
        "retriever settings": _retriever(record),
        "prompt settings": record.config["prompt"],
        "the gate's version": policy.get("gated"),
        "classifier.budget": classifier.get("budget"),
        **{f"classifier.{key}": value for key, value in policy.get("classifier", {}).items() if key not in _CHOICES},
        **{f"judges.{role}": judge for role, judge in scores.get("judges", {}).items()},
        f"the inputs of {dataset}": [record.info["identity"].get(key) for key in _OF_THE_DATA_SET],
    }
    # A threshold has no target, and `best` chooses its own.
    if record.labels["classifier"] not in ("threshold", "best"):
        facts["classifier.target"] = classifier.get("target", "wrong")
    for part in (scores.get("per_question") or {}, scores.get("density") or {}):
        facts |= {f"the settings of {name}": method for name, method in part.get("methods", {}).items()}
        facts |= {f"ue.{key}": part[key] for key in ("samples", "background", "p_true_prompt") if part.get(key)}
    method = f"ue={record.labels['ue']}"
    return facts | {method: scores, f"{method} with classifier={record.labels['classifier']}": policy}


def _pipeline_facts(record: Record, dataset: str) -> Facts:
    """A pipeline may have its own prompt and query syntax, and its own parameters for each data set."""
    identity, name = record.info["identity"], record.labels["pipeline"]
    policy = _policy(record)
    unfitted = {**identity, "policy": {**policy, "fit": {**policy.get("fit", {}), "on": None}}}
    return {
        f"the retriever of {name}": _retriever(record),
        f"the questions of {dataset}": [identity["questions"], identity.get("limit")],
        f"the settings of {name} on {dataset}": unfitted,
        f"what {name} on {dataset} took from {record.labels['fit_on']}": _sources(record),
    }


def _sources(record: Record) -> list[Any]:
    return _policy(record).get("fit", {}).get("on") or record.labels["fit_on"].split("+")


def _retriever(record: Record) -> Any:
    config = record.config["retriever"]
    return config if config.get("kind") == "evidence" else record.info["identity"].get("retriever")


def _policy(record: Record) -> dict[str, Any]:
    return record.info["identity"].get("policy", {})


def _grader(record: Record) -> str:
    return record.info["identity"].get("grader", {}).get("name") or record.labels.get("grader", "in_accuracy")


def _encoded(facts: Facts) -> Facts:
    return {key: json.dumps(value, sort_keys=True) for key, value in facts.items()}


def _dataset_names(records: Sequence[Record]) -> dict[Record, str]:
    """A user's own files go by their names, with their folders where those are needed to tell them apart."""
    paths = {r: Path(r.config["dataset"]["path"]) for r in records if r.labels["dataset"] == "file"}
    uses = Counter(path.name for path in set(paths.values()))
    own = {r: path.name if uses[path.name] == 1 else f"{path.parent.name}/{path.name}" for r, path in paths.items()}
    return {record: own.get(record, record.labels["dataset"]) for record in records}
