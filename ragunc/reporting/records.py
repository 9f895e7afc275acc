"""Run folders as a report reads them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ragunc.files import digest

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Record:
    """A complete run. Its small files are held; its tables are read on demand, so that a thousand runs fit."""

    path: Path
    info: dict[str, Any]
    config: dict[str, Any]
    metrics: dict[str, Any]

    @property
    def study(self) -> str:
        return self.info["study"]

    @property
    def labels(self) -> dict[str, str]:
        return self.info["labels"]

    @cached_property
    def questions(self) -> str:
        """Equal for two runs only if they answered the same questions, and so can be compared."""
        return digest([self.info["identity"]["questions"], sorted(self.table("predictions", "id")["id"])])

    def has(self, table: str) -> bool:
        return (self.path / f"{table}.parquet").is_file()

    def table(self, name: str, *columns: str) -> "pd.DataFrame":
        """Those of `columns` that it has; without any, all."""
        import pyarrow.parquet as pq

        with pq.ParquetFile(self.path / f"{name}.parquet") as file:
            held = [column for column in columns if column in file.schema_arrow.names]
            return file.read(held if columns else None, use_threads=False).to_pandas()
