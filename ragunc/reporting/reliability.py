"""The reliability diagram: accuracy against confidence, with and without retrieval."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ragunc.metrics import reliability

BINS = 20
# Okabe-Ito colours, with markers and line styles that tell the curves apart without them.
_CLOSED_BOOK = {"color": "#E69F00", "marker": "s", "linestyle": "--"}
_RETRIEVAL = {"color": "#0072B2", "marker": "o", "linestyle": "-"}


def draw_reliability(predictions: Mapping[str, Any], metrics: Mapping[str, Any], title: str) -> Figure:
    if "never_confidence" in predictions:
        curves = [("Closed-book", "never_", _CLOSED_BOOK), ("With retrieval", "", _RETRIEVAL)]
    else:
        curves = [("Closed-book", "", _CLOSED_BOOK)]
    figure = Figure(figsize=(5.6, 6.8), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    top.plot([0, 1], [0, 1], color="0.6", linewidth=1, label="Perfect calibration")
    width = 0.9 / BINS / len(curves)
    for number, (name, prefix, style) in enumerate(curves):
        points = reliability(predictions[f"{prefix}confidence"], predictions[f"{prefix}correct"], BINS)
        filled = points.counts > 0
        x, y, colour = points.confidence[filled], points.accuracy[filled], style["color"]
        label = f"{name}: accuracy {metrics[f'{prefix}accuracy']:.2f}, ECE {metrics[f'{prefix}ece']:.2f}"
        top.plot(x, y, color=colour, linestyle=style["linestyle"], linewidth=1, alpha=0.6)
        # Area follows the count, so that a bin of one question does not read as a trend.
        areas = 8 + 500 * points.counts[filled] / points.counts.sum()
        top.scatter(x, y, areas, color=colour, marker=style["marker"], zorder=3)
        top.plot([], [], label=label, color=colour, marker=style["marker"], linestyle=style["linestyle"])
        bottom.bar((np.arange(BINS) + 0.05) / BINS + number * width, points.counts, width, align="edge", color=colour)
    top.set(xlim=(0, 1.02), ylim=(-0.03, 1.03), ylabel="Accuracy")
    top.set_title(f"{title}\nn = {metrics['n']}; below the diagonal is overconfident", fontsize=9, wrap=True)
    bottom.set(xlabel="Confidence (probability of the chosen option)", ylabel="Questions")
    figure.legend(loc="outside lower center", frameon=False, fontsize=9)
    return figure
