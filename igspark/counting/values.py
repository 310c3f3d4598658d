"""Column values as the kernel sees them: text as its hash, all else as order-preserving keys."""

import math
from collections.abc import Sequence
from datetime import date, datetime, timezone
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igspark.counting.hashing import ODD, hash_texts
from igspark.measures.arrays import Array

TEXT = pa.large_binary()
LOWEST, HIGHEST = -(2**63), 2**63 - 1
LARGEST_FLOAT = 0x7FEFFFFFFFFFFFFF  # as a key
DIRECT_RANGE = 1 << 14  # keys this close together serve as their own codes
EXACT = Context(prec=80)
ARROW_TYPES = {
    "string": TEXT,
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}


class Coded(NamedTuple):
    """A column as small codes. Code `len(keys)` means missing, and some codes may be unused."""

    codes: Array
    keys: Array
    text: pa.Array | None = None  # for each key, where a key alone does not give the value
    ties: Array | int = 0  # tells apart the wide decimals that share a key

    def occurring(self) -> "Coded":
        """The same column, with no unused key."""
        occurs = np.zeros(len(self.keys) + 1, bool)
        occurs[self.codes] = occurs[-1] = True
        if occurs.all():
            return self
        at = np.flatnonzero(occurs[:-1])
        text = None if self.text is None else self.text.take(at)
        ties = np.broadcast_to(self.ties, len(self.keys))[at]
        return Coded((np.cumsum(occurs) - 1)[self.codes], self.keys[at], text, ties)


def identities(keys: Array, ties: Array | int) -> Array:
    """One number for each value, by which its text is found."""
    return keys + ties * ODD


class ValueType(NamedTuple):
    """A Spark type less its width: one of `ARROW_TYPES`, or `decimal`."""

    family: str
    precision: int = 0
    scale: int = 0

    @property
    def arrow(self) -> pa.DataType:
        return ARROW_TYPES.get(self.family) or pa.decimal128(self.precision, self.scale)

    @property
    def is_wide(self) -> bool:
        """Too many digits for a key: keyed by its nearest double, with the exact bytes as text."""
        return self.precision > 18

    @property
    def has_float_keys(self) -> bool:
        return self.family == "float" or self.is_wide

    @property
    def is_number(self) -> bool:
        return self.family in ("integer", "float", "decimal")

    @property
    def is_moment(self) -> bool:
        return self.family in ("date", "timestamp", "timestamp_ntz")

    @property
    def key_limits(self) -> tuple[int, int]:
        """The least and greatest keys that can be written as text and read again."""
        if self.has_float_keys:
            return -LARGEST_FLOAT - 1, LARGEST_FLOAT
        if self.is_moment:  # the years 1 to 9999
            per_day = 1 if self.family == "date" else 86_400_000_000
            return -719_162 * per_day, 2_932_897 * per_day - 1
        return (
            (1 - 10**self.precision, 10**self.precision - 1)
            if self.precision
            else (LOWEST, HIGHEST)
        )

    def keys(self, values: pa.Array) -> tuple[Array, Array | None]:
        """Each value's key, and which values are missing if any are. Those have a filler key."""
        if self.family == "string":
            codes, hashes, *_ = self.code(values)
            return np.append(hashes, 0)[codes], codes == len(hashes)
        if self.is_wide:
            values = values.cast(pa.string()).cast(pa.float64())
        if self.has_float_keys:
            numbers = values.to_numpy(zero_copy_only=False)
            missing = np.isnan(numbers)
            return float_keys(numbers), missing if missing.any() else None
        if self.family == "decimal":
            keys = np.ascontiguousarray(_words(values)[:, 0])
        else:
            keys = raw_integers(values.cast(pa.int8()) if self.family == "boolean" else values)
        return keys, _nulls(values)

    def code(self, values: pa.Array) -> Coded:
        if self.family != "string" and not self.is_wide:
            return code_keys(*self.keys(values))
        encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        distinct = encoded.dictionary
        codes = with_missing(raw_integers(encoded.indices), _nulls(encoded.indices), len(distinct))
        if not self.is_wide:
            return Coded(codes, hash_texts(text := distinct.cast(TEXT)), text)
        exact = distinct.view(pa.binary(16)).cast(TEXT)
        return Coded(codes, self.keys(distinct)[0], exact, identities(*_words(distinct).T))

    def decode(self, keys: Array, text: pa.Array | None = None) -> pa.Array:
        """The values that have these keys and texts."""
        if self.family == "string":
            return text
        if self.has_float_keys:
            numbers = float_keys_reversed(keys)
            if not self.is_wide:
                return pa.array(numbers)
            exact = [None] * len(keys) if text is None else text.to_pylist()
            return pa.array(map(self._wide_value, numbers.tolist(), exact), self.arrow)
        if self.family == "decimal":
            words = pa.py_buffer(np.stack([keys, keys >> 63], axis=1))
            return pa.Array.from_buffers(self.arrow, len(keys), [None, words])
        return pa.array(keys.astype(np.int32 if self.family == "date" else np.int64)).cast(
            self.arrow
        )

    def to_python(self, keys: Array, text: pa.Array | None = None) -> list[Any]:
        values: list[Any] = self.decode(keys, text).to_pylist()
        if self.family == "string":
            return [value.decode(errors="backslashreplace") for value in values]
        return values

    def distinct(self, values: pa.Array) -> tuple[Array, list[Any]]:
        """Codes into the Python values that occur, among which None means missing."""
        codes, keys, text, _ = self.code(values).occurring()
        return codes, self.to_python(keys, text) + [None] * int((codes == len(keys)).any())

    def to_text(self, values: pa.Array) -> pa.Array:
        """Values of this type as text from which `from_text` restores them exactly."""
        if self.family == "string":
            return values.cast(pa.binary()).view(pa.string())
        if self.family == "timestamp":
            values = values.cast(pa.timestamp("us"))
        return values.cast(pa.string())

    def from_text(self, text: pa.Array) -> pa.Array:
        if self.family == "timestamp":
            text = text.cast(pa.timestamp("us"))
        return text.cast(self.arrow)

    def python_to_text(self, values: Sequence[Any]) -> list[str | None]:
        return list(self.to_text(pa.array(values, self.arrow)).to_pylist())

    def text_to_python(self, texts: Sequence[str | None]) -> list[Any]:
        codes, found = self.distinct(self.from_text(pa.array(texts, pa.string())))
        return [found[code] for code in codes]

    def cuts_between(self, bins: Array) -> list[Any]:
        edges = zip(bins["high"][:-1].tolist(), bins["low"][1:].tolist(), strict=True)
        return [self._cut_between(below, above) for below, above in edges]

    def _cut_between(self, below: int, above: int) -> Any:
        """The value midway between two keys: at least the first, and less than the second."""
        if self.has_float_keys:
            low, high = float_keys_reversed(np.array([below, above])).tolist()
            middle = low / 2 + high / 2
            if not (math.isfinite(middle) and middle < high):
                middle = low if math.isfinite(low) else math.nextafter(high, low)
            return Decimal(repr(middle)) if self.is_wide else middle
        if self.family == "decimal":
            return EXACT.divide(below + above, 2).scaleb(-self.scale, EXACT)
        if self.family in ("integer", "boolean"):
            return (below + above) / 2 if abs(below + above) < 2**53 else (below + above) // 2
        return self.to_python(np.array([(below + above) // 2]))[0]

    def key_at_most(self, cut: Any) -> int:
        """The greatest key whose value is at most `cut`."""
        if self.has_float_keys:
            return int(float_keys(np.array([float(cut)]))[0])
        if self.family in ("integer", "boolean", "decimal"):
            return max(LOWEST, min(HIGHEST, math.floor(Fraction(str(cut)) * 10**self.scale)))
        moment = date.fromisoformat(str(cut)) if self.family == "date" else _moment(cut)
        return int(self.keys(pa.array([moment], self.arrow))[0][0])

    def keys_at_most(self, cuts: Sequence[Any], less: bool = False) -> Array:
        """With `less`, the greatest keys whose values are below the cuts."""
        keys = np.array([self.key_at_most(cut) for cut in cuts], np.int64)
        if less and self.is_number and not self.has_float_keys:
            return keys - [Fraction(str(cut)) * 10**self.scale % 1 == 0 for cut in cuts]
        return keys - less

    def as_cut(self, given: Any) -> Any:
        """A cut that a user gave, perhaps as text, in the type that this type's cuts have."""
        if self.is_moment:
            return self.to_python(self.keys_at_most([given]))[0]
        return (
            Decimal(str(given))
            if self.precision
            else float(given)
            if isinstance(given, str)
            else given
        )

    def identities_of(self, values: Sequence[Any]) -> Array:
        codes, keys, _, ties = self.code(pa.array(values).cast(self.arrow, safe=False))
        return identities(keys, ties)[codes]

    def _wide_value(self, nearest: float, exact: bytes | None) -> Decimal:
        if exact is not None:
            unscaled = int.from_bytes(exact, "little", signed=True)
        else:
            limit = 10**self.precision - 1
            unscaled = max(-limit, min(limit, round(Fraction(repr(nearest)) * 10**self.scale)))
        return Decimal(unscaled).scaleb(-self.scale, EXACT)


def float_keys(numbers: Array) -> Array:
    """Integers in the order of these floats. Adding 0 makes -0 the same as +0."""
    return _flip_negatives(np.add(numbers, 0.0, dtype=np.float64).view(np.int64))


def float_keys_reversed(keys: Array) -> Array:
    return _flip_negatives(keys.astype(np.int64)).view(np.float64)


def code_keys(keys: Array, missing: Array | None = None) -> Coded:
    """Codes for integer keys: their own offsets where they lie close, else by hashing."""
    low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
    if high - low < DIRECT_RANGE:
        low = 0 if 0 <= low <= 2 else low  # saves a subtraction for the price of a spare code
        codes = (
            np.subtract(keys, low, dtype=np.int32 if keys.itemsize < 4 else None) if low else keys
        )
        distinct = low + np.arange(high - low + 1)
    else:
        encoded = pa.array(keys).dictionary_encode()
        codes, distinct = (
            raw_integers(encoded.indices),
            raw_integers(encoded.dictionary).astype(np.int64),
        )
    return Coded(with_missing(codes, missing, len(distinct)), distinct)


def flatten(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def _flip_negatives(bits: Array) -> Array:
    sign = bits >> 63
    sign &= HIGHEST
    bits ^= sign
    return bits


def _moment(cut: Any) -> datetime:
    moment = datetime.fromisoformat(str(cut))
    return moment.astimezone(timezone.utc).replace(tzinfo=None) if moment.tzinfo else moment


def raw_integers(values: pa.Array) -> Array:
    """The integers under a fixed-width array, without a copy. Nulls hold arbitrary ones."""
    width = values.type.bit_width // 8
    return np.frombuffer(
        values.buffers()[1] or b"", f"i{width}", len(values), values.offset * width
    )


def _nulls(values: pa.Array) -> Array | None:
    if not values.null_count:
        return None
    bits = np.frombuffer(pc.is_null(values).buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(values), bitorder="little").view(bool)


def with_missing(codes: Array, missing: Array | None, missing_code: int) -> Array:
    if missing is None:
        return codes
    # Arithmetic, because a branch per cell is ten times slower when nulls fall at random.
    narrow = np.min_scalar_type(missing_code)
    filled = codes.astype(narrow)
    filled *= ~missing
    filled += missing.view(np.uint8) * narrow.type(missing_code)
    return filled


def _words(decimals: pa.Array) -> Array:
    words = np.frombuffer(
        decimals.buffers()[1] or b"", np.int64, 2 * len(decimals), 16 * decimals.offset
    )
    return words.reshape(-1, 2)
