"""Which tasks may start now, so that no two compute the same thing and only those that need a GPU hold one."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

Task = TypeVar("Task", bound=Hashable)


class Order(Generic[Task]):
    def __init__(self, work: Mapping[Task, frozenset[str]], done: Iterable[str] = ()) -> None:
        """`work` names what each task needs a model for; `done` is what earlier runs have left in the cache."""
        self._work = dict(work)
        # The widest first: a run of SAR leaves nothing to compute for one of mean entropy.
        self.waiting = sorted(work, key=lambda task: -len(work[task]))
        self._done, self._earlier = set(done), set(done)
        self._computing: dict[Task, frozenset[str]] = {}
        self._failures = Counter[str]()
        self._misjudged: set[Task] = set()

    def ready(self) -> Iterator[tuple[Task, bool]]:
        """Tasks, each with whether it needs its model. Whatever is taken from here counts as started."""
        claims = Counter(name for names in self._computing.values() for name in names)
        for task in list(self.waiting):
            missing = self._work[task] - self._done
            # Work that keeps failing is tried by ever more at once, or a fault that all share would fail them in turn.
            if all(claims[name] < 2 ** max(self._failures[name] - 1, 0) for name in missing):
                claims.update(missing)
                self._computing[task] = missing
                self.waiting.remove(task)
                yield task, bool(missing)

    def finished(self, task: Task) -> None:
        self._done |= self._computing.pop(task)

    def failed(self, task: Task) -> None:
        self._failures.update(self._computing.pop(task))
        self.waiting.sort(key=lambda other: self._work[other] == self._work[task])  # Its like would fail alike.

    def lacked_replies(self, task: Task) -> None:
        """It was started without its model, and the cache was not enough after all."""
        del self._computing[task]
        doubted = self._work[task] & self._earlier
        self._done -= doubted
        self._earlier -= doubted
        if self._work[task] <= self._done:
            # Tasks that are just like it probably lack the same, so at first they all wait for one.
            owner = id(task) if task in self._misjudged else sorted(self._work[task])
            self._work[task] |= {f"rest of {owner}"}
            self._misjudged.add(task)
        self.waiting.append(task)
