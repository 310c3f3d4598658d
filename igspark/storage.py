"""Small files on whatever storage Spark can reach, each put in place whole by a rename."""

import atexit
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

from pyspark.sql import SparkSession

from igspark.errors import IgsparkError


class Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool


class Location(ABC):
    """A file or folder. `str` gives its full path, with the scheme."""

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def entries(self) -> list[Entry]:
        """What the folder holds; nothing if it does not exist."""

    @abstractmethod
    def matches(self) -> list["Location"]:
        """What this path names when it is read as a glob pattern."""

    @abstractmethod
    def read(self) -> bytes: ...

    @abstractmethod
    def local_copy(self, scratch: Path) -> Path: ...

    @abstractmethod
    def adopt(self, file: Path) -> None:
        """Copy a local file here, to be deleted when this program ends."""

    @abstractmethod
    def delete(self) -> None: ...

    @abstractmethod
    def _create(self, content: bytes) -> None: ...

    @abstractmethod
    def rename(self, target: Any) -> None: ...

    @property
    def name(self) -> str:
        return str(self).rsplit("/", 1)[-1]

    @property
    def spark_path(self) -> str:
        """The path for Spark's readers, which would take brackets in it for a pattern."""
        return re.sub(r"([\[\]{}*?\\])", r"\\\1", str(self))

    def write(self, content: bytes) -> None:
        """Create or replace the file. Readers see the old content or the new, never a part."""
        with self.draft() as draft:
            draft._create(content)
            draft.rename(self)

    @contextmanager
    def draft(self) -> Iterator["Location"]:
        """A hidden place beside this one, which readers skip. What is left there is deleted."""
        draft = self.parent / f".{uuid4().hex}.igspark-draft"
        try:
            yield draft
        finally:
            draft.delete()

    def resolved(self) -> "Location":
        """The place itself, if this path is a link to it."""
        return self

    def overlaps(self, other: "Location") -> bool:
        mine, theirs = (f"{str(own.resolved()).rstrip('/')}/" for own in (self, other))
        return mine.startswith(theirs) or theirs.startswith(mine)


class LocalLocation(Location):
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def __str__(self) -> str:
        return f"file:{self.path}"

    def __truediv__(self, name: str) -> Location:
        return LocalLocation(self.path / name)

    @property
    def parent(self) -> Location:
        return LocalLocation(self.path.parent)

    def exists(self) -> bool:
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def entries(self) -> list[Entry]:
        found = []
        for entry in os.scandir(self.path) if self.is_folder() else ():
            try:
                found.append(Entry(entry.name, entry.stat().st_size, entry.is_dir()))
            except FileNotFoundError:  # another run's draft, renamed since the listing
                continue
        return sorted(found)

    def matches(self) -> list[Location]:
        root = Path(self.path.anchor)
        return [LocalLocation(path) for path in sorted(root.glob(str(self.path.relative_to(root))))]

    def read(self) -> bytes:
        return self.path.read_bytes()

    def resolved(self) -> Location:
        return LocalLocation(self.path.resolve())

    def write(self, content: bytes) -> None:
        if self.exists() and not self.path.is_file():  # a rename would replace even /dev/null
            raise IgsparkError(f"{self.path} is not a plain file. Give another path.")
        Location.write(self.resolved(), content)

    def local_copy(self, scratch: Path) -> Path:
        return self.path

    def adopt(self, file: Path) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        atexit.register(self.delete)
        shutil.copyfile(file, self.path)

    def delete(self) -> None:
        if self.is_folder():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)

    def _create(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def rename(self, target: "LocalLocation") -> None:
        self.path.replace(target.path)


class HadoopLocation(Location):
    """Reached through the driver's JVM, with the cluster's own settings and credentials."""

    def __init__(self, spark: Any, path: Any) -> None:
        self.spark, self.path = spark, path
        self.hadoop = spark._jvm.org.apache.hadoop.fs
        self.conf = spark._jsparkSession.sessionState().newHadoopConf()
        self.fs = path.getFileSystem(self.conf)

    def __str__(self) -> str:
        return str(self.fs.makeQualified(self.path).toString())

    def __truediv__(self, name: str) -> Location:
        return HadoopLocation(self.spark, self.hadoop.Path(f"{self}/{name}"))

    @property
    def parent(self) -> Location:
        return HadoopLocation(self.spark, self.path.getParent() or self.path)

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_folder(self) -> bool:
        return bool(self.fs.isDirectory(self.path))

    def entries(self) -> list[Entry]:
        found = self.fs.listStatus(self.path) if self.is_folder() else ()
        return sorted(Entry(s.getPath().getName(), s.getLen(), s.isDirectory()) for s in found)

    def matches(self) -> list[Location]:
        return [
            HadoopLocation(self.spark, s.getPath()) for s in self.fs.globStatus(self.path) or ()
        ]

    def read(self) -> bytes:
        stream = self.fs.open(self.path)
        try:
            return bytes(self.spark._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    def local_copy(self, scratch: Path) -> Path:
        copy = scratch / uuid4().hex / self.name
        self.fs.copyToLocalFile(False, self.path, self.hadoop.Path(f"file:{copy}"), True)
        return copy

    def adopt(self, file: Path) -> None:
        self.fs.copyFromLocalFile(self.hadoop.Path(f"file:{file}"), self.path)
        self.fs.deleteOnExit(self.path)

    def delete(self) -> None:
        self.fs.delete(self.path, True)

    def _create(self, content: bytes) -> None:
        stream = self.fs.create(self.path)
        try:
            stream.write(bytearray(content))
        finally:
            stream.close()

    def rename(self, target: "HadoopLocation") -> None:
        if not self.fs.rename(self.path, target.path):
            # Only FileContext can replace a file; on HDFS it does so in one step.
            rename = self.hadoop.Options.Rename
            overwrite = self.spark.sparkContext._gateway.new_array(rename, 1)
            overwrite[0] = rename.OVERWRITE
            context = self.hadoop.FileContext.getFileContext(self.fs.getUri(), self.conf)
            context.rename(self.path, target.path, overwrite)


def has_jvm(spark: SparkSession) -> bool:
    """False under Spark Connect."""
    return "_jsparkSession" in vars(spark)


def locate(spark: Any, path: str | os.PathLike[str]) -> Location:
    """The place that Spark means by `path`."""
    text = os.fspath(path)
    scheme = urlsplit(text).scheme if ":/" in text else ""
    if not scheme and has_jvm(spark):
        scheme = urlsplit(spark._jsc.hadoopConfiguration().get("fs.defaultFS")).scheme
    if scheme in ("file", ""):
        return LocalLocation(os.path.abspath(text.removeprefix("file://").removeprefix("file:")))
    if not has_jvm(spark):
        raise IgsparkError(f"Spark Connect can't inspect {text}. Read it with spark.read instead.")
    return HadoopLocation(spark, spark._jvm.org.apache.hadoop.fs.Path(text))
