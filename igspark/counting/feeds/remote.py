"""A file on S3 or HDFS, where each request costs as much as reading megabytes."""

import io
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from igspark.stores import Opened

GAP = 1 << 20  # bytes that are cheaper to read than to skip
REQUEST, AT_ONCE = 1 << 23, 4
HELD = 1 << 28  # past this, what was expected is read only when it is asked for


class RemoteFile(io.RawIOBase):
    def __init__(self, opened: Opened) -> None:
        self._opened, self._at = opened, 0
        self._parts: list[tuple[int, int, Future[bytes]]] = []

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Start to fetch these ranges in few requests, in place of those expected before."""
        spans: list[list[int]] = []
        held = 0
        for start, end in sorted(ranges):
            joins = spans and start - spans[-1][1] <= GAP and end - spans[-1][0] <= REQUEST
            held += end - (spans[-1][1] if joins else start)
            if held > HELD:
                break
            if joins:
                spans[-1][1] = end
            else:
                spans.append([start, end])
        self._parts = []  # first, so that two row groups are never held
        pool = ThreadPoolExecutor(AT_ONCE)
        self._parts = [(start, end, pool.submit(self._fetch, start, end)) for start, end in spans]
        pool.shutdown(wait=False)

    def read_buffer(self, size: int) -> memoryview:
        """pyarrow prefers this to `read`, which copies."""
        start, end = self._at, min(self._at + size, self._opened.size)
        self._at = end
        for low, high, content in self._parts:
            if low <= start and end <= high:
                return memoryview(content.result())[start - low : end - low]
        return memoryview(self._fetch(start, end))

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(self._opened.size if size < 0 else size))

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._opened.size)[whence]
        return self._at

    def _fetch(self, start: int, end: int) -> bytes:
        content = self._opened.read_at(end - start, start) if start < end else b""
        if len(content) != max(end - start, 0):
            raise OSError("a request ended early")
        return content
