"""The files at a path, and their format."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TextIO

import pyarrow as pa

from igspark.errors import IgsparkError
from igspark.jvm.failures import gist
from igspark.storage import Location
from igspark.text import shown

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".txt", ".dat", ".data", ".train", ".test"), "text"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".orc": "orc",
    ".arff": "arff",
}
LIBSVM = re.compile(r"(#.*\n)*[-+]?[\d.]+( qid:\d+)?([ \t]+\d+:[-+.\de]+){2}")
HEAD_BYTES = 1 << 21


class File(NamedTuple):
    place: Location
    size: int
    partition: Mapping[str, str]  # from its `name=value` folders

    @property
    def name(self) -> str:
        return shown("/".join([*map("=".join, self.partition.items()), self.place.name]))

    @property
    def compression(self) -> str | None:
        return COMPRESSION.get(PurePosixPath(self.place.name.lower()).suffix)

    def head(self) -> pa.Buffer:
        return pa.py_buffer(self.place.head(min(self.size, HEAD_BYTES)))

    @contextmanager
    def text(self, content: Path | pa.Buffer, encoding: str) -> Iterator[TextIO]:
        """A copy of the file, or its head, with each line ending as a line feed."""
        codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        try:
            with io.TextIOWrapper(pa.input_stream(content, self.compression), codec) as text:
                yield text
        except UnicodeError as error:
            raise wrong_encoding(self.name, encoding, error) from None
        except OSError as error:
            raise IgsparkError(
                f"{self.name} could not be read: {gist(error)}. Check that it is whole."
            ) from None


def wrong_encoding(name: str, encoding: str, error: UnicodeError) -> IgsparkError:
    return IgsparkError(
        f"{name} is not {encoding} text ({getattr(error, 'reason', error)}). Give its encoding "
        "(--encoding cp1252, gbk or utf-16), or its format (--input-format)."
    )


def is_hidden(name: str) -> bool:
    """From Spark, which also skips an upload to HDFS under way; or an open workbook's lock."""
    is_unfinished = name.startswith("~$") or name.endswith("._COPYING_")
    return is_unfinished or name.startswith(".") or (name.startswith("_") and "=" not in name)


def files_at(root: Location, partition: Mapping[str, str] = {}) -> Iterator[File]:
    if not root.is_folder():
        yield File(root, root.size(), {})
    for name, size, is_folder, _ in root.entries():
        key, equals, value = name.partition("=")
        if is_folder and not is_hidden(name):
            yield from files_at(root / name, {**partition, key: value} if equals else partition)
        elif size and not is_hidden(name):
            yield File(root / name, size, partition)


def format_by_name(file: File) -> str:
    """`text` stands for CSV or libsvm."""
    name = PurePosixPath(file.place.name.lower())
    suffix = name.with_suffix("").suffix if file.compression else name.suffix
    if suffix not in FORMAT_OF_SUFFIX:
        raise IgsparkError(
            f"The name of {file.name} does not show its format. Give input_format (--input-format)."
        )
    return FORMAT_OF_SUFFIX[suffix]


def format_of(file: File) -> str:
    if (kind := format_by_name(file)) != "text":
        return kind
    with file.text(file.head(), "latin-1") as text:
        return "libsvm" if LIBSVM.match(text.read(4096)) else "csv"
