"""The place that Spark means by a path, reached through Hadoop unless it is local."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from igspark.errors import IgsparkError
from igspark.jvm.failures import SPARK_ERRORS
from igspark.jvm.versions import has_jvm
from igspark.storage import Entry, LocalLocation, Location

OBJECT_STORES = {"s3a", "s3", "s3n", "gs"}


class HadoopLocation(Location):
    """Reached through the driver's JVM, with the cluster's own settings and credentials."""

    def __init__(self, spark: Any, path: Any, conf: Any) -> None:
        self.spark, self.path, self.conf = spark, path, conf
        self.hadoop = spark._jvm.org.apache.hadoop.fs
        self.fs = path.getFileSystem(conf)

    def __str__(self) -> str:
        return str(self.fs.makeQualified(self.path).toString())

    def __truediv__(self, name: str) -> Location:
        return HadoopLocation(self.spark, self.hadoop.Path(f"{self}/{name}"), self.conf)

    @property
    def parent(self) -> Location:
        return HadoopLocation(self.spark, self.path.getParent() or self.path, self.conf)

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_folder(self) -> bool:
        return bool(self.fs.isDirectory(self.path))

    def entries(self) -> list[Entry]:
        found = self.fs.listStatus(self.path) if self.is_folder() else ()
        return sorted(
            Entry(
                s.getPath().getName(), s.getLen(), s.isDirectory(), s.getModificationTime() / 1000
            )
            for s in found
        )

    def matches(self) -> list[Location]:
        found = self.fs.globStatus(self.path) or ()
        return [HadoopLocation(self.spark, own.getPath(), self.conf) for own in found]

    def size(self) -> int:
        return int(self.fs.getFileStatus(self.path).getLen())

    def read(self) -> bytes:
        return self._read()

    def head(self, size: int) -> bytes:
        return self._read(size)

    def _read(self, *size: int) -> bytes:
        stream = self.fs.open(self.path)
        try:
            return bytes(self.spark._jvm.org.apache.commons.io.IOUtils.toByteArray(stream, *size))
        finally:
            stream.close()

    def write(self, content: bytes) -> None:
        if self.is_folder():  # a rename would move the draft into it
            raise IgsparkError(f"{self} is a folder. Give the path of a file.")
        if not self._is_object_store:
            return super().write(content)
        # Not closed after a failure: an object appears, whole, at the moment that its stream is.
        stream = self.fs.create(self.path, True)
        stream.write(bytearray(content))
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

    def _create(self, content: bytes, like: "HadoopLocation") -> None:
        stream = self.fs.create(self.path)
        try:
            if like.exists():
                self.fs.setPermission(self.path, self.fs.getFileStatus(like.path).getPermission())
            stream.write(bytearray(content))
        finally:
            stream.close()

    def rename(self, target: "HadoopLocation") -> None:
        if self._is_object_store and target.exists():  # it can't rename over a file
            target.write(self.read())
            self.delete()
        elif not self._renamed(target):
            # Only FileContext can replace a file; on HDFS it does so in one step.
            rename = self.hadoop.Options.Rename
            overwrite = self.spark.sparkContext._gateway.new_array(rename, 1)
            overwrite[0] = rename.OVERWRITE
            context = self.hadoop.FileContext.getFileContext(self.fs.getUri(), self.conf)
            context.rename(self.path, target.path, overwrite)

    def _renamed(self, target: "HadoopLocation") -> bool:
        try:
            return bool(self.fs.rename(self.path, target.path))
        except SPARK_ERRORS as error:
            if "FileAlreadyExistsException" not in str(error):
                raise
            return False

    def _parts(self) -> list[str]:
        return [own for own in self.fs.makeQualified(self.path).toUri().getPath().split("/") if own]

    def _shares_file_system(self, other: Location) -> bool:
        if not isinstance(other, HadoopLocation):
            return False
        both = self.fs, other.fs
        if _name_of(self.fs) == _name_of(other.fs):
            return True
        if not all(own.getUri().getScheme().endswith("hdfs") for own in both):
            return False
        # A name node has many names, but only one root.
        mine, theirs = (own.getFileStatus(self.hadoop.Path("/")) for own in both)
        return bool(mine.getModificationTime() == theirs.getModificationTime())

    @property
    def _is_object_store(self) -> bool:
        return self.fs.getUri().getScheme() in OBJECT_STORES


def _name_of(fs: Any) -> str:
    uri = fs.getUri()
    return re.sub("^s3[an]:", "s3:", f"{uri.getScheme()}://{uri.getAuthority()}".lower())


def locate(spark: Any, path: str | os.PathLike[str], conf: Any = None) -> Location:
    """The place that Spark means by `path`, under the session's Hadoop settings or else `conf`."""
    text = os.fspath(path)
    scheme = urlsplit(text).scheme if ":/" in text else ""
    if not scheme and has_jvm(spark):
        scheme = urlsplit(spark._jsc.hadoopConfiguration().get("fs.defaultFS")).scheme
    if scheme in ("file", ""):
        return LocalLocation(os.path.abspath(text.removeprefix("file://").removeprefix("file:")))
    if not has_jvm(spark):
        raise IgsparkError(f"Spark Connect can't inspect {text}. Read it with spark.read instead.")
    conf = spark._jsparkSession.sessionState().newHadoopConf() if conf is None else conf
    return HadoopLocation(spark, spark._jvm.org.apache.hadoop.fs.Path(text), conf)
