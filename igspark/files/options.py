"""The options of `read`. Each settles something that a file may leave open."""

from dataclasses import dataclass

from igspark.declared import Declared, option

FORMATS = ("parquet", "orc", "csv", "json", "excel", "arff", "libsvm")


@dataclass(frozen=True)
class ReadOptions(Declared):
    input_format: str | None = option(
        None, "the files' format, if their names don't show it", choices=FORMATS
    )
    encoding: str = option("utf-8", "the encoding of text files, such as gbk or cp1252")
    delimiter: str | None = option(None, "the character between fields, or 'tab' or 'space'")
    skip_rows: int | None = option(None, "the number of lines above the header", least=0)
    no_header: bool = option(False, "the first row is data; columns are named c1, c2, ...")
    null_values: tuple[str, ...] = option(
        (), "the spellings of missing in every column, in place of the usual ones", names=True
    )
    decimal: str | None = option(
        None, "the decimal mark, where 1,234 could mean either", choices=("point", "comma")
    )
    date_order: str | None = option(
        None, "what comes first in dates such as 01/02/2024", choices=("day", "month")
    )
    text_columns: tuple[str, ...] = option(
        (), "columns to keep as text, whatever they look like", names=True
    )
    merge_schema: bool = option(
        False, "take the columns of all Parquet or ORC files, not just of one"
    )
    sheet: str | None = option(None, "the sheet of a workbook that has several")
