"""What the page shows of gates that are carried from one data set to another."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from ragunc.errors import some
from ragunc.files import slug
from ragunc.gates.config import ClassifierConfig, ClassifierName
from ragunc.reporting.analyses import transfer_views as views
from ragunc.reporting.analyses.cells import descending
from ragunc.reporting.analyses.commands import at_least, dataset_keys, lacking
from ragunc.reporting.analyses.figures import dot_rows, heat_maps
from ragunc.reporting.analyses.grid import Grid
from ragunc.reporting.analyses.settings import Setting
from ragunc.reporting.analyses.transfer import Refits, Transfer
from ragunc.reporting.analyses.transfer_tests import rank_test_blocks
from ragunc.reporting.blocks import Block, Figure, Note
from ragunc.reporting.paper import PAPER_METHODS
from ragunc.reporting.wording import grouped

# In order of preference. An MLP is too slow to refit here, and whatever is `best` or `certified` splits its training
# questions by a wording that outcome tables don't hold.
_REFITTED: tuple[ClassifierName, ...] = ("logreg", "threshold", "tree", "knn")
_MARK = "\N{DAGGER}"
_DENSITY = (
    f"{_MARK} Not a full transfer, so left out of the tests: the stored density scores (MD, RMD, RDE, also within "
    "Hybrid) were fitted on each data set's own training questions. Only the scaler and classifier come from the "
    "source."
)
FEWEST_PAIRS_DRAWN = 6


def gate_transfer_blocks(setting: Setting, whole: Grid) -> Iterator[Block]:
    grid = {method: row for method, row in whole.items() if len(row) > 1}
    if not grid:
        named = [name for name in dataset_keys(list(setting.datasets))["dataset"] if name != "file"]
        text = "Transfer between data sets, with its Friedman and Nemenyi tests, needs the same gate on two of them."
        yield lacking(text, setting.first, dataset=at_least(2, named, ("nq", "squad")), ue=list(whole))
        return
    refits = Refits(grid, _classifier(grid), setting.first.config["seed"])
    transfers = grouped(refits.transfers(), lambda each: each.method)
    fitted = {method for method, row in grid.items() if any(cell.has_density for cell in row.values())}
    ranked = descending({method: views.changes(each, "accuracy") for method, each in transfers.items()})
    shown = {method + _MARK * (method in fitted): transfers[method] for method in ranked}
    density = _DENSITY if fitted else ""

    used = ", ".join(f"{key} {value}" for key, value in refits.config.identity.items()).removeprefix("name ")
    how = f"Each gate is refitted on the source's training questions alone, with classifier {used}."
    title = "Transfer of gates between data sets, in percent"
    yield views.summary_table("transfer_gates", title, setting, shown, f"{how} {density}".strip())
    yield from _caveats(refits)
    enough = max(map(len, shown.values())) >= FEWEST_PAIRS_DRAWN
    if enough and len(shown) > 1:
        panels = {
            f"{name}, % change": [views.changes(each, measure) for each in shown.values()]
            for measure, name in views.titles(setting).items()
        }
        draw = partial(dot_rows, list(shown), panels, "A pair of data sets", reference=0)
        yield Figure("transfer_changes", "Changes after transfer", draw, f"{views.CHANGE}. {density}".strip())
    yield from rank_test_blocks(setting, {method: transfers[method] for method in grid if method not in fitted})
    if enough:
        yield from _maps(setting, transfers, fitted)
    yield views.pairs_table("transfer_gates_pairs", "Transfer of gates, pair by pair", setting, shown)


def _classifier(grid: Grid) -> ClassifierConfig:
    """The one that most runs used, of those that can be refitted and that every method can have."""
    cells = [cell for row in grid.values() for cell in row.values()]
    allowed = [name for name in _REFITTED if name != "threshold" or all(cell.is_single for cell in cells)]
    uses = Counter(name for cell in cells for name in cell.runs)
    name = max(allowed, key=lambda name: uses[name])
    stored = next((cell.runs[name] for cell in cells if name in cell.runs), cells[0].first).config["classifier"]
    kept = {key: stored[key] for key in ("max_depth", "neighbours", "budget") if key in stored}
    return ClassifierConfig(name=name, target="helps" if stored.get("target") == "helps" else "wrong", **kept)


def _caveats(refits: Refits) -> Iterator[Note]:
    if unlike := list(refits.unlike_their_runs()):
        yield Note(
            f"The in-domain refit decides otherwise than the stored run for {some(unlike, 3)}, as it can after a "
            "change of scikit-learn's version. The transfer tables use the refit."
        )
    if repeated := [f"{len(ids)} from {source} to {target}" for (source, target), ids in refits.repeated.items()]:
        yield Note(f"Training questions that the target also tests are left out of that fit: {some(repeated, 3)}.")


def _maps(setting: Setting, transfers: dict[str, list[Transfer]], fitted: set[str]) -> Iterator[Figure]:
    """Of five methods that are chosen without a look at their results."""
    order = sorted(transfers, key=lambda method: (method not in PAPER_METHODS, method in fitted, method))
    chosen = order[: len(PAPER_METHODS)]
    alike = [each for method in chosen for each in transfers[method]]
    for place, method in enumerate(chosen):
        maps = [views.heat_map(name, transfers[method], key, alike) for key, name in views.titles(setting).items()]
        yield Figure(
            f"transfer_map_{place + 1}_{slug(method)}",
            f"Transfer of {method}{_MARK * (method in fitted)}, pair by pair",
            partial(heat_maps, maps, len(maps)),
            f"{views.READING_MAPS} {_DENSITY * (method in fitted)}".strip(),
            folded=place > 0,
        )
