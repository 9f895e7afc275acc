"""What the calibration study shows on screen."""

from collections.abc import Sequence

from ragunc.reporting.summary import Metrics, Summary, direction, number, with_change, with_interval

_NAMES = {
    "accuracy": "Accuracy",
    "ece": "ECE",
    "ace": "ACE",
    "brier": "Brier",
    "nll": "NLL",
    "confidence_gap": "Overconf.",
}


def of_run(metrics: Metrics) -> Summary:
    paired = "never_accuracy" in metrics
    columns = {"Closed-book": "never_", "With retrieval": "", "Difference": "delta_"} if paired else {"Closed-book": ""}
    rows = [
        [title, *(with_interval(metrics, p + name, "+" if p == "delta_" else "") for p in columns.values())]
        for name, title in _NAMES.items()
    ]
    notes = [
        f"n = {metrics['n']}, with 95% intervals. Overconf. is mean confidence minus accuracy. At this n a perfectly "
        f"calibrated model would show an ECE of {number(metrics, 'ece_floor')}."
    ]
    return Summary(["", *columns], rows, [*notes, verdict(metrics)] if paired else notes)


def of_sweep(runs: Sequence[tuple[str, Metrics]]) -> Summary:
    shown = ("accuracy", "ece", "brier")
    rows = [[name, str(m["n"]), *(with_change(m, key, f"delta_{key}") for key in shown)] for name, m in runs]
    notes = [
        "After each value: its change from closed-book, with * where the 95% interval leaves out zero. "
        "Lower ECE and Brier mean confidence that is more trustworthy.",
        *(f"{name}: {verdict(metrics)}" for name, metrics in runs if "never_accuracy" in metrics and len(runs) <= 8),
    ]
    return Summary(["Run", "n", *(_NAMES[key] for key in shown)], rows, notes)


def verdict(metrics: Metrics) -> str:
    """Brier stands beside ECE because it shows a change with far fewer questions."""
    moves = {1: "raised {}", 0: "left {} within noise", -1: "lowered {}"}
    names = {"accuracy": "accuracy", "ece": "ECE", "brier": "Brier"}
    first, second, third = (moves[direction(metrics, f"delta_{key}")].format(name) for key, name in names.items())
    signs = {direction(metrics, "delta_ece"), direction(metrics, "delta_brier")} - {0}
    trust = {-1: ": confidence is more trustworthy", 1: ": confidence is less trustworthy"}
    return f"Retrieval {first}, {second} and {third}{trust[signs.pop()] if len(signs) == 1 else ''}."
