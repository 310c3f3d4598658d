"""Reading parts of files on S3 and HDFS without a JVM, as the one whom Hadoop would read them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPException
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, build_opener

PATIENCE = 60  # seconds


class Opened(NamedTuple):
    size: int
    read_at: Callable[[int, int], bytes]  # a length from an offset, in one request


class Store(Protocol):
    def open(self, name: str) -> Opened:
        """`name` is a path below the store's root. Any failure is an `OSError`."""


def split_root(path: str) -> tuple[str, str]:
    """The bucket or cluster of a path, and the rest. Hadoop's paths have no escapes."""
    scheme, _, rest = path.partition(":")
    authority, _, name = rest[2:].partition("/") if rest.startswith("//") else ("", "", rest[1:])
    return f"{scheme}://{authority}", name


@dataclass(frozen=True)
class S3Store:
    bucket: str
    endpoint: str  # with its scheme
    region: str
    is_path_style: bool
    keys: tuple[str, str, str | None] | None = field(repr=False)  # access, secret and token

    def open(self, name: str) -> Opened:
        file = _client(self).open_input_file(f"{self.bucket}/{name}")
        return Opened(file.size(), file.read_at)


@cache
def _client(store: S3Store) -> Any:
    from pyarrow.fs import S3FileSystem  # here, so that local files need no pyarrow built with S3

    # Everything is spelled out, so that pyarrow looks nothing up on this machine.
    scheme, _, host = store.endpoint.partition("://")
    names = ("access_key", "secret_key", "session_token")
    identity = dict(zip(names, store.keys, strict=True)) if store.keys else {"anonymous": True}
    return S3FileSystem(
        endpoint_override=host,
        scheme=scheme,
        region=store.region,
        force_virtual_addressing=not store.is_path_style,
        request_timeout=PATIENCE,
        **identity,
    )


@dataclass(frozen=True)
class WebHdfsStore:
    """HDFS through its own HTTP interface, as pyarrow's client would start a JVM in each task."""

    address: str  # of the active name node
    user: str
    patience: float = PATIENCE

    def open(self, name: str) -> Opened:
        def read_at(length: int, offset: int) -> bytes:
            return self._get(name, op="OPEN", offset=offset, length=length)

        return Opened(self.status(name)["length"], read_at)

    def status(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._get(name, op="GETFILESTATUS"))["FileStatus"])
        except (ValueError, KeyError) as error:
            raise OSError(f"{self.address} is not WebHDFS") from error

    def _get(self, name: str, **query: Any) -> bytes:
        asked = urlencode({"user.name": self.user, **query})
        url = f"http://{self.address}/webhdfs/v1/{quote(name)}?{asked}"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=self.patience) as answer:
                return bytes(answer.read())
        except HTTPException as error:
            raise OSError(repr(error)) from error
