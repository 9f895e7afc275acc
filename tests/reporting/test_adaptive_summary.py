import pytest

from ragunc.reporting.adaptive_summary import verdict


@pytest.mark.parametrize(
    ("change", "low", "high", "ending"),
    [
        (-0.333, -0.63, 0.01, "[-0.63, +0.01]. These questions are too few to rule out a loss of 0.63."),
        (0.0, -0.02, 0.02, "within noise of always retrieving: +0.000 [-0.02, +0.02]."),
        (-0.3, -0.4, -0.2, "below always retrieving: -0.300 [-0.40, -0.20]."),
    ],
)
def test_a_wide_interval_is_not_told_as_no_loss(change, low, high, ending):
    name = "delta_always_accuracy"
    assert verdict({"retrieval_rate": 0.5, name: change, f"{name}_lo": low, f"{name}_hi": high}).endswith(ending)


@pytest.mark.parametrize(("rate", "change", "warns"), [(1.0, 0.0, False), (1.0, -0.05, True), (0.5, 0.0, True)])
def test_always_retrieving_is_not_suspected_of_losing_to_itself(rate, change, warns):
    name = "delta_always_accuracy"
    told = verdict({"retrieval_rate": rate, name: change, f"{name}_lo": -0.2, f"{name}_hi": 0.2})
    assert ("too few" in told) == warns
