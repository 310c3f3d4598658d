"""Reads ORC files with pyarrow. A stripe serves as a row group."""

from collections.abc import Sequence

import pyarrow as pa

from igspark.counting.feeds import Obstacle
from igspark.counting.feeds.reading import Reader, Stretch


class OrcReader(Reader):
    _schema: pa.Schema | None = None

    def open(self, path: str, size: int) -> list[Stretch]:
        from pyarrow.orc import ORCFile  # here, so that Parquet needs no pyarrow built with ORC

        with self._guarded():
            source = self._source(path, size)
            if self._remote:  # pyarrow does not say where in the file a column lies
                self._remote.expect([(0, size)])
            self._file = file = ORCFile(source)
            if self._schema is None or not file.schema.equals(self._schema):
                self._resolve(file.schema)
            # Only reading a column of a stripe shows how many rows it has.
            cheapest = self._cheapest
            rows = [len(file.read_stripe(n, [cheapest])) for n in range(file.nstripes - 1)]
            rows += [file.nrows - sum(rows)] * bool(file.nstripes)
        each = 8 * size / max(file.nrows, 1)
        return [
            Stretch(n, 0, sum(rows[:n]), own, int(each * own), 0)
            for n, own in enumerate(rows)
            if own
        ]

    def table(self, stretch: Stretch, numbers: Sequence[int]) -> pa.Table:
        names = list(dict.fromkeys(self._names[self.leaves[number][0]] for number in numbers))
        with self._guarded():
            stripe = self._file.read_stripe(stretch.group, names)
        if set(stripe.schema.names) != set(names):  # it takes a dot for a struct's field
            raise Obstacle("pyarrow reads other ORC columns than were asked for")
        return pa.Table.from_batches([stripe]).select(names)

    def _resolve(self, schema: pa.Schema) -> None:
        self._schema, self._names = schema, schema.names
        if all(name.startswith("_col") for name in schema.names):
            raise Obstacle("Hive wrote the ORC files without names, so they go by position")
        self._find_leaves(schema.names, {})
        self._cheapest = min(schema, key=lambda own: not pa.types.is_integer(own.type)).name
