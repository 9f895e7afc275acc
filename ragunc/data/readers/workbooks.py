"""Rows from an Excel workbook, with each cell as the text that Excel shows."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from ragunc.data.readers.decoding import open_bytes
from ragunc.data.readers.rows import Row, Wanted, shown
from ragunc.data.readers.tables import Line, header_position, table_rows
from ragunc.errors import UserError


def workbook_rows(path: Path, wanted: Wanted) -> Iterator[Row]:
    sheets = _sheets(path, wanted.sheet)
    remedy = f"set {wanted.sheet_key}= to one of" if wanted.sheet_key else "keep only one of"
    if wanted.sheet is not None:
        if wanted.sheet not in sheets:
            raise UserError(f"{path} has no sheet named {shown(wanted.sheet)}: {remedy} {list(sheets)}.")
        candidates = [wanted.sheet]
    else:
        candidates = [name for name, lines in sheets.items() if header_position(lines, wanted) is not None]
        candidates = candidates or [name for name, lines in sheets.items() if lines]
    if len(candidates) > 1:
        raise UserError(f"{path} has several sheets that could be meant: {remedy} {candidates}.")
    return table_rows(path, sheets[candidates[0]] if candidates else [], wanted)


def _sheets(path: Path, asked_for: str | None) -> dict[str, list[Line]]:
    """The filled rows of each sheet, leaving out hidden sheets unless one is asked for."""
    with open_bytes(path) as stream:
        content = io.BytesIO(stream.read())
    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which do not change a cell.
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible" or sheet.title == asked_for:
                    sheet.reset_dimensions()  # Some programs state a size that would cut the sheet short.
                    lines = enumerate(([_shown_text(cell) for cell in cells] for cells in sheet.iter_rows()), 1)
                    sheets[sheet.title] = [line for line in lines if any(line[1])]
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise UserError(
            f"{path} is damaged, or is not an Excel workbook: unpack a zip, or save it as .xlsx or CSV."
        ) from error
    return sheets


def _shown_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).replace("_x000D_", "")  # How a workbook stores the first half of a Windows line break.
    # Typing 50%, 007 or 2.50 stores a number and a format. Digits that the format would hide are kept.
    style = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")
    if not style:
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    whole, _, decimals = f"{value * (100 if style[3] else 1):.15g}".partition(".")
    if "e" not in whole + decimals:
        whole, decimals = whole.zfill(len(style[1])), decimals.ljust(len(style[2] or ""), "0")
    return f"{whole}{'.' * bool(decimals)}{decimals}{style[3]}"
