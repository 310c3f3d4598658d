"""A sheet of a workbook as CSV, to be read by the same rules."""

import csv
import io
from datetime import datetime, time
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from igspark.errors import IgsparkError, listing, suggestion


def sheet_as_csv(name: str, path: Path, sheet: str | None) -> str:
    try:
        with path.open("rb") as file:  # by its content, as many an .xls is really an .xlsx
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            own: book.get_sheet_by_name(own, load_merged_cells=False) for own in book.sheet_names
        }
    except CalamineError as error:
        raise IgsparkError(
            f"{name} could not be read as a workbook ({error}). If it has a password, save it "
            "without. If it is really text, give input_format (--input-format csv)."
        ) from None
    filled = [own for own, cells in sheets.items() if cells.width > 1] or list(sheets)
    if sheet is None and len(filled) != 1:
        raise IgsparkError(
            f"{name} has the sheets {listing(filled)}. Choose one with sheet (--sheet)."
        )
    if (sheet := filled[0] if sheet is None else sheet) not in sheets:
        raise IgsparkError(f"{name} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    text, rows = io.StringIO(), sheets[sheet].to_python(skip_empty_area=False)
    csv.writer(text).writerows(map(_cell_text, row) for row in rows)
    return text.getvalue()


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return str(int(value) if is_whole else value)
