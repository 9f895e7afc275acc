"""Rows from an Excel workbook: choosing its sheet, and finding the formulas that were never calculated."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl

from ragunc.data.readers.cells import cell_text, unsaved_formula
from ragunc.data.readers.decoding import open_bytes
from ragunc.data.readers.rows import Row, Wanted, shown
from ragunc.data.readers.tables import Line, header_position, table_rows
from ragunc.errors import UserError

_EMPTY_OR_ZERO_RESULT = re.compile(rb"f>(?<=[/:]f>)(?!\s*<(?:\w+:)?v>(?!0?<))")


def workbook_rows(path: Path, wanted: Wanted) -> Iterator[Row]:
    sheets = _sheets(path, wanted.sheet)
    filled = [name for name, lines in sheets.items() if lines]
    remedy = f"set {wanted.sheet_key}= to one of" if wanted.sheet_key else "keep one of"
    if wanted.sheet is not None:
        if wanted.sheet not in sheets:
            raise UserError(f"{path} has no sheet {shown(wanted.sheet)}: {remedy} {list(sheets)}.")
        candidates = [wanted.sheet]
    else:
        candidates = [name for name in filled if header_position(sheets[name], wanted) is not None] or filled
    if len(candidates) > 1:
        raise UserError(f"{path} has several sheets that could be meant: {remedy} {candidates}.")
    if not candidates:
        return iter(())
    [chosen] = candidates
    if wanted.sheet_key and wanted.sheet is None and (others := [name for name in filled if name != chosen]):
        wanted.notes.append(
            f"Of {path.name} only the sheet {shown(chosen)} was read, and not {shown(others, 160)}: "
            f"move any more records into it, or confirm it with {wanted.sheet_key}=."
        )
    return (replace(row, part=chosen) for row in table_rows(path, sheets[chosen], wanted))


def _sheets(path: Path, asked_for: str | None) -> dict[str, list[Line]]:
    """The filled rows of each sheet, leaving out hidden sheets unless one is asked for."""
    with open_bytes(path) as stream:
        content = stream.read()
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which do not change a cell.
            workbook = _Workbook(content)
            return {
                sheet.title: workbook.lines(sheet)
                for sheet in workbook.results.worksheets
                if sheet.sheet_state == "visible" or sheet.title == asked_for
            }
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise UserError(
            f"{path} is damaged, or is not an Excel workbook: unpack a zip, or save it as .xlsx or CSV."
        ) from error


class _Workbook:
    """Reading formulas or runs of text takes openpyxl twice as long, so the XML is first searched for either."""

    def __init__(self, content: bytes) -> None:
        with ZipFile(io.BytesIO(content)) as archive:
            parts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".xml")}
        raised = [name for name, xml in parts.items() if b'"superscript"' in xml]
        # In read-only mode, openpyxl drops the runs of a text that a sheet holds itself, as scripts write it.
        streamed = not any("worksheets/" in name for name in raised)
        self.results = openpyxl.load_workbook(io.BytesIO(content), streamed, data_only=True, rich_text=bool(raised))
        doubtful = any(_EMPTY_OR_ZERO_RESULT.search(xml) for name, xml in parts.items() if "worksheets/" in name)
        self._formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True) if doubtful else None
        # XlsxWriter gives every formula the result 0, and asks whatever opens the file to calculate them.
        self._zero_is_unsaved = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")

    def lines(self, sheet: Any) -> list[Line]:
        rows = _cell_rows(self._formulas[sheet.title]) if self._formulas else ()
        formulas = {cell.coordinate for cells in rows for cell in cells if cell.data_type == "f"}

        def text(cell: Any) -> str:
            if formulas and self._lacks_result(cell) and getattr(cell, "coordinate", None) in formulas:
                return unsaved_formula(cell.coordinate)
            return cell_text(cell)

        lines = enumerate(([text(cell) for cell in cells] for cells in _cell_rows(sheet)), 1)
        return [line for line in lines if any(line[1])]

    def _lacks_result(self, cell: Any) -> bool:
        """A formula that gave "" has no value either, and is typed as text."""
        return bool(cell.data_type == "n" and (cell.value is None or (self._zero_is_unsaved and cell.value == 0)))


def _cell_rows(sheet: Any) -> Any:
    if sheet.parent.read_only:
        sheet.reset_dimensions()  # Some programs state a size that would cut the sheet short.
    return sheet.iter_rows()
