"""What the adaptive and the evaluate study show on screen."""

from collections.abc import Sequence

from ragunc.reporting.summary import Metrics, Summary, direction, number, with_change, with_interval


def of_run(metrics: Metrics) -> Summary:
    retrievals = {
        "": number(metrics, "rc"),
        "never_": "0",
        "always_": "1",
        "random_": number(metrics, "retrieval_rate"),
        "oracle_": number(metrics, "oracle_rc"),
        "ideal_": number(metrics, "ideal_rc"),
    }
    names = ["This run", "Never", "Always", "Random gate", "Oracle classifier", "Ideal"]
    rows = [
        [name, with_interval(metrics, f"{p}in_accuracy"), number(metrics, f"{p}em"), number(metrics, f"{p}f1"), calls]
        for name, (p, calls) in zip(names, retrievals.items(), strict=True)
        if f"{p}in_accuracy" in metrics
    ]
    notes = [f"n = {metrics['n']}, with 95% intervals."]
    if "lmc" in metrics:
        notes.append(f"LM calls per question: {metrics['lmc']:.2f} ({metrics['lmc_paper']:.2f} by the paper's rule).")
    if metrics.get("sk_auc") is not None:
        notes.append(f"Self-knowledge AUC: {with_interval(metrics, 'sk_auc')}.")
    if "oracle_in_accuracy" in metrics:
        notes.append("The oracle classifier is chosen on the test set, as in the paper, so it is optimistic.")
    if "delta_always_in_accuracy" in metrics and "retrieval_rate" in metrics:
        notes.append(verdict(metrics))
    return Summary(["", "In-Accuracy", "EM", "F1", "Retrievals"], rows, notes)


def of_sweep(runs: Sequence[tuple[str, Metrics]]) -> Summary:
    rows = [
        [
            name,
            str(metrics["n"]),
            with_change(metrics, "in_accuracy", "delta_always_in_accuracy"),
            *(number(metrics, key) for key in ("never_in_accuracy", "rc", "lmc", "sk_auc")),
        ]
        for name, metrics in runs
    ]
    note = (
        "After In-Accuracy: its change from always retrieving, with * where the 95% interval leaves out zero. "
        "RC and LMC are retriever and LM calls per question; AUC is of self-knowledge."
    )
    return Summary(["Run", "n", "In-Accuracy", "Never", "RC", "LMC", "AUC"], rows, [note])


def verdict(metrics: Metrics) -> str:
    change = {1: "above", 0: "within noise of", -1: "below"}[direction(metrics, "delta_always_in_accuracy")]
    return (
        f"It skipped retrieval for {1 - metrics['retrieval_rate']:.0%} of questions, with In-Accuracy {change} "
        f"always retrieving: {with_interval(metrics, 'delta_always_in_accuracy', '+')}."
    )
