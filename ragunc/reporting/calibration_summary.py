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
    accuracy = {1: "raised accuracy", 0: "left accuracy within noise", -1: "lowered accuracy"}
    calibration = {1: "made calibration worse", 0: "left calibration within noise", -1: "improved calibration"}
    return (
        f"Retrieval {accuracy[direction(metrics, 'delta_accuracy')]} "
        f"and {calibration[direction(metrics, 'delta_ece')]}."
    )
