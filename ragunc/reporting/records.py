"""Run folders as a report reads them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ragunc.files import digest

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from ragunc.metrics.inputs import Floats


@dataclass(frozen=True, eq=False)
class Record:
    """A complete run. Its small files are held; its tables are read on demand, so that a thousand runs fit."""

    path: Path
    info: dict[str, Any]
    config: dict[str, Any]
    metrics: dict[str, Any]
    variant: str = ""
    """The config keys, as in `seed=1`, that set it apart from runs with the same labels and questions."""

    @property
    def study(self) -> str:
        return self.info["study"]

    @property
    def labels(self) -> dict[str, str]:
        return self.info["labels"]

    @cached_property
    def questions(self) -> str:
        """Equal for two runs exactly if they answered the same questions, and so can be compared.

        It is taken from the ids, texts and answer keys themselves, whatever the study, the file or the rows' order.
        """
        columns = self.columns("predictions", "id", "question", "answers", "options", "label")
        options = columns.get("options")
        key = (options, columns["label"]) if options and any(options) else (columns["answers"],)
        return digest(sorted(zip(columns["id"], columns["question"], *key, strict=True), key=lambda row: row[0]))

    @cached_property
    def multiple_choice(self) -> bool:
        return any(self.columns("predictions", "options").get("options", ()))

    @cached_property
    def score_name(self) -> str:
        """Of a gate. Scores made elsewhere go by their columns, as their file's name differs between data sets."""
        if "ue" in self.labels:
            return self.labels["ue"]
        columns = self.arrow("outcomes").column_names if self.has("outcomes") else []
        names = [name.removeprefix("ue_") for name in columns if name.startswith("ue_")] or [self.labels["scores"]]
        return names[0] if len(names) == 1 else f"hybrid of {len(names)} scores"

    def grades(self) -> dict[str, "Floats"]:
        """From 0 to 1, in the order of `predictions`, by prefix: "" for the run's own, then "never_" and "always_"."""
        prefixes = ("", "never_", "always_")
        table = self.arrow("predictions", *(prefix + name for prefix in prefixes for name in ("correct", "grade")))
        name = "grade" if "grade" in table.column_names else "correct"
        return {p: table[p + name].to_numpy().astype(float) for p in prefixes if p + name in table.column_names}

    def has(self, table: str) -> bool:
        return (self.path / f"{table}.parquet").is_file()

    def table(self, name: str, *columns: str) -> "pd.DataFrame":
        """Those of `columns` that it has; without any, all."""
        return self.arrow(name, *columns).to_pandas()

    def columns(self, name: str, *columns: str) -> dict[str, list[Any]]:
        """As `table`, in plain lists."""
        return self.arrow(name, *columns).to_pydict()

    def arrow(self, name: str, *columns: str) -> "pa.Table":
        import pyarrow.parquet as pq

        with pq.ParquetFile(self.path / f"{name}.parquet") as file:
            held = [column for column in columns if column in file.schema_arrow.names]
            return file.read(held if columns else None, use_threads=False)
