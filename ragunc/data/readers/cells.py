"""The text of one of openpyxl's cells, as a spreadsheet shows it."""

import datetime
import re
from typing import Any

from openpyxl.cell.rich_text import CellRichText

from ragunc.data.readers.number_formats import UnknownFormatError, plain_number, shown_moment, shown_number
from ragunc.data.readers.rows import Cell
from ragunc.data.readers.superscripts import joined_runs

_RETYPE = "format the cell as Text, and type it again"
_MADE_A_DATE = re.compile(r"dd?\\?-mmm|mmm\\?-yy")


def cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, CellRichText):
        value = joined_runs((str(run), _is_raised(run)) for run in value)
    if isinstance(value, str | bool):
        return str(value).replace("_x000D_", "")  # How a workbook stores the first half of a Windows line break.
    code = cell.number_format or "General"
    try:
        return _number(value, code) if isinstance(value, int | float) else _moment(value, code, cell.coordinate)
    except UnknownFormatError:
        stored = plain_number(value) if isinstance(value, int | float) else str(value)
        doubt = f"can't tell what cell {cell.coordinate} shows in the format {code}: {_RETYPE}"
        return Cell(stored, stored=stored, doubt=doubt)


def unsaved_formula(coordinate: str) -> Cell:
    problem = f"cell {coordinate} is a formula with no saved result"
    return Cell("=", doubt=f"{problem}: recalculate the workbook in a spreadsheet, and save it")


def _is_raised(run: Any) -> bool:
    return not isinstance(run, str) and run.font.vertAlign == "superscript"


def _number(value: float, code: str) -> str:
    if code == "General":
        return plain_number(value)
    text, rounded = shown_number(value, code)
    return Cell(text, stored=plain_number(value), rounded=rounded)


def _moment(value: Any, code: str, coordinate: str) -> Cell:
    if type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    text = shown_moment(value, code)
    if _MADE_A_DATE.fullmatch(code):
        problem = f"cell {coordinate} shows {text}, which is what Excel makes of a typed fraction or range"
        return Cell(text, stored=str(value), doubt=f"{problem}: {_RETYPE}")
    return Cell(text, stored=str(value))
