"""The type of a column of text. Every cell has a say, in any order, and none is nulled to fit."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.errors import IgsparkError, suggestion
from igspark.files.grids import Grid
from igspark.files.layouts import MAX_COLUMNS, too_many_columns
from igspark.files.options import ReadOptions
from igspark.files.spellings import READINGS, UNITS, as_text, as_values, without_units

# Readings that may both fit a column, and what to say if they then disagree.
RIVALS = {
    ("day", "month"): "a date that could be day first or month first. "
    "Give date_order (--date-order day or month).",
    ("point", "comma"): "a number whose comma could mark decimals or thousands. "
    "Give decimal (--decimal comma or point).",
}
COUNTED_VALUES, STRAY_SHARE, MANY_VALUES = 500, 0.02, 32
MOST_STRAYS, GLANCE = int(COUNTED_VALUES * STRAY_SHARE), 64
Place = tuple[int, int, int]  # a file, the start of a stretch of it, and a line within that
Key = TypeVar("Key")


class Typed(NamedTuple):
    name: str
    type: pa.DataType = pa.string()
    reading: str = ""
    has_units: bool = False

    def of(self, columns: Mapping[str, pa.Array], rows: int, nulls: Sequence[str]) -> pa.Array:
        """From a grid's columns by lower-case name. Text stays a dictionary."""
        if (cells := columns.get(self.name.lower())) is None:
            return pa.nulls(rows, self.type)
        if not self.reading:
            texts = as_text(cells.dictionary, nulls).dictionary_encode()
            is_as_written = len(texts.dictionary) == len(texts)
            codes = cells.indices if is_as_written else texts.indices.take(cells.indices)
            return pa.DictionaryArray.from_arrays(codes, texts.dictionary, safe=False)
        values = as_values(cells.dictionary, nulls)
        values = READINGS[self.reading](without_units(values) if self.has_units else values)
        return values.cast(self.type).take(cells.indices)


class ColumnEvidence:
    """All of it is sets and least values, so that any order of merging gives the same."""

    def __init__(self, name: str, first: tuple[int, ...], options: ReadOptions) -> None:
        self.first, self.has_text = (first, name), False
        settled = {options.decimal, options.date_order}
        unwanted = {name for own in RIVALS if settled & set(own) for name in set(own) - settled}
        if name.lower() in map(str.lower, options.text_columns):
            unwanted = set(READINGS)
        # For each reading that few cells speak against, those cells.
        self._misfits = {own: dict[str, Place]() for own in READINGS if own not in unwanted}
        self._nulls = options.null_values
        self._types: dict[str, pa.DataType] = {}
        self._differing: dict[tuple[str, str], Place] = {}
        self._units: dict[str, Place] = {}  # with "" for a number other than 0 that has none
        self._values = set[str]()  # enough of them to tell many from few
        self._seen = set[str]()  # cells as written, which need no second look

    def observe(self, cells: pa.DictionaryArray, place_of: Callable[[int], Place]) -> None:
        distinct = cells.dictionary
        self.has_text = self.has_text or as_text(distinct, ()).null_count < len(distinct)
        if not self._misfits:
            return
        if len(distinct) <= COUNTED_VALUES:
            if self._seen.issuperset(written := distinct.to_pylist()):
                return
            self._seen.update(written if len(self._seen) < COUNTED_VALUES else ())
        values = as_values(distinct, self._nulls)
        codes, values = np.flatnonzero(values.is_valid().to_numpy(False)), values.drop_null()

        def first(is_chosen: pa.Array) -> Place:
            chosen = pa.array(codes[is_chosen.fill_null(False).to_numpy(False)], cells.indices.type)
            return place_of(pc.index(pc.is_in(cells.indices, chosen), True).as_py())

        if len(self._values) < COUNTED_VALUES:
            self._values.update(pc.unique(values)[:COUNTED_VALUES].to_pylist())
        read = self._read(values, self._bare(values, first), first)
        for one, other in (own for own in RIVALS if read.keys() >= set(own)):
            differ = pc.not_equal(read[one], read[other])
            if one == "point":  # 1.234 is read as anywhere else; only a comma raises the question
                differ = pc.and_(differ, pc.match_substring(values, ","))
            if pc.any(differ).as_py():
                _keep_least(self._differing, {(one, other): first(differ)})

    def merge(self, other: "ColumnEvidence") -> None:
        self.first, self.has_text = min(self.first, other.first), self.has_text or other.has_text
        if len(self._values) < COUNTED_VALUES:
            self._values |= other._values
        _keep_least(self._differing, other._differing)
        _keep_least(self._units, other._units)
        for name in list(self._misfits):
            self._note(name, other._misfits.get(name), other._types.get(name))

    def settle(self, where: Callable[[Place], str]) -> Typed:
        """The column's type, now that all cells are seen. Refuses a column that is ambiguous."""
        name, units = self.first[1], self._units.keys() - {""}
        if not (self._misfits and self._values) or len(units) > 1:
            return Typed(name)

        def refusal(place: Place, said: str) -> IgsparkError:
            # A cell may be someone's private data, so it is pointed at and not quoted.
            return IgsparkError(f"{where(place)}, in column {name!r}, has {said}")

        best = min(self._misfits, key=lambda own: len(self._misfits[own]))
        if strays := self._misfits[best]:
            # A few whole numbers beside "10+" or "other" are plain categories; fractions are not.
            values = min(len(self._values), COUNTED_VALUES)
            are_many = values > (MANY_VALUES if best == "whole" else MANY_VALUES // 4)
            are_codes = any(re.fullmatch(r"[-+]?0\d+", own) for own in strays)
            if are_codes or not are_many or len(strays) > max(1, STRAY_SHARE * values):
                return Typed(name)
            stray = min(strays, key=strays.__getitem__)
            raise refusal(
                strays[stray],
                f"{repr(stray) if re.fullmatch(r'#[A-Z/0]+[!?]', stray) else 'other text'} among "
                "numbers or dates. If it means missing, list it in null_values (--null-values); "
                "if the column is text, name it in text_columns (--text-columns).",
            )
        for rivals, place in self._differing.items():
            if best in rivals and all(self._misfits.get(own) == {} for own in rivals):
                raise refusal(place, RIVALS[rivals])
        if self._units.keys() == {"", "%"}:
            raise refusal(
                self._units[""],
                "a plain number among percentages, where 0.05 could mean 5% or 0.05%. "
                "Write them all one way, or name the column in text_columns (--text-columns).",
            )
        return Typed(name, self._types[best], best, bool(units))

    def _bare(self, values: pa.Array, first: Callable[[pa.Array], Place]) -> pa.Array:
        has_unit = pc.match_substring_regex(values, f"[{UNITS}]")
        has_any = pc.any(has_unit).as_py()
        found = {own: pc.match_substring(values, own) for own in UNITS if has_any}
        if "" not in self._units:
            found[""] = pc.and_not(pc.match_substring_regex(values, "[1-9]"), has_unit)
        _keep_least(self._units, {u: first(own) for u, own in found.items() if pc.any(own).as_py()})
        return without_units(values) if has_any else values

    def _read(
        self, values: pa.Array, bare: pa.Array, first: Callable[[pa.Array], Place]
    ) -> dict[str, pa.Array]:
        """The values under each reading that is still possible."""
        found = {}
        for name in list(self._misfits):
            # A glance rules out most readings, at a cost that does not grow with the column.
            for size in sorted({min(GLANCE, len(values)), len(values)}):
                read = READINGS[name](bare[:size])
                if len(strays := pc.unique(values[:size].filter(read.is_null()))) > MOST_STRAYS:
                    self._note(name, None, None)
                    break
            else:
                new = (own for own in strays.to_pylist() if own not in self._misfits[name])
                self._note(name, {own: first(pc.equal(values, own)) for own in new}, read.type)
                found[name] = read
        return found

    def _note(
        self, name: str, strays: Mapping[str, Place] | None, kind: pa.DataType | None
    ) -> None:
        _keep_least(self._misfits[name], strays or {})
        if strays is None or len(self._misfits[name]) > MOST_STRAYS:
            del self._misfits[name]
            if not self._misfits:  # it is text, whose values may be long
                self._values, self._seen = set(), set()
        elif kind is not None:  # a date may widen to a timestamp, and a long to a decimal
            self._types[name] = max(self._types.get(name, kind), kind, key=lambda t: t.bit_width)


class Evidence:
    """About all the columns, by lower-case name."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options, self.rows = name, options, 0
        self._columns: dict[str, ColumnEvidence] = {}

    def observe(self, grid: Grid, file: int, start: int = 0) -> None:
        def place_of(row: int) -> Place:
            return file, start, int(grid.lines[row])

        self.rows += len(grid.lines)
        for order, (name, cells) in enumerate(grid.columns.items() if len(grid.lines) else ()):
            first = (*place_of(0), order)
            if (column := self._columns.get(name.lower())) is None:
                column = self._columns[name.lower()] = ColumnEvidence(name, first, self.options)
            column.first = min(column.first, (first, name))
            column.observe(cells, place_of)
        if len(self._columns) > MAX_COLUMNS:
            raise too_many_columns(self.name)

    def merge(self, other: "Evidence") -> None:
        self.rows += other.rows
        for key, column in other._columns.items():
            if self._columns.setdefault(key, column) is not column:
                self._columns[key].merge(column)

    def settle(self, where: Callable[[Place], str]) -> list[Typed]:
        if not self.rows:
            raise IgsparkError(
                f"{self.name} has no rows. Check the path, and skip_rows if it is given."
            )
        columns = sorted(self._columns.values(), key=lambda own: own.first)
        for name in self.options.text_columns:
            if name.lower() not in self._columns:
                hint = suggestion(name, (own.first[1] for own in columns))
                raise IgsparkError(f"text_columns names {name!r}, which the file lacks. {hint}")
        kept = (own for own in columns if own.has_text or not own.first[1].startswith("#"))
        return [own.settle(where) for own in kept]


def _keep_least(known: dict[Key, Place], more: Mapping[Key, Place]) -> None:
    for key, place in more.items():
        known[key] = min(known.get(key, place), place)
