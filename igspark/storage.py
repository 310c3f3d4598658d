"""Small files on whatever storage Spark can reach, each put in place whole."""

import atexit
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from igspark.errors import IgsparkError

DRAFT = ".igspark-draft"


def literal_path(path: str) -> str:
    """A path for Spark's readers, which would take brackets in it for a pattern."""
    return re.sub(r"([\[\]{}*?\\])", r"\\\1", path)


class Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool
    modified: float  # in seconds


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
    def size(self) -> int: ...

    @abstractmethod
    def read(self) -> bytes: ...

    @abstractmethod
    def head(self, size: int) -> bytes:
        """The first bytes of a file that has at least this many."""

    @abstractmethod
    def local_copy(self, scratch: Path) -> Path: ...

    @abstractmethod
    def adopt(self, file: Path) -> None:
        """Copy a local file here, to be deleted when this program ends."""

    @abstractmethod
    def delete(self) -> None: ...

    @abstractmethod
    def _create(self, content: bytes, like: Any) -> None:
        """With the permissions of the file `like`, if that exists."""

    @abstractmethod
    def rename(self, target: Any) -> None: ...

    @property
    def name(self) -> str:
        return str(self).rsplit("/", 1)[-1]

    @property
    def spark_path(self) -> str:
        return literal_path(str(self))

    def write(self, content: bytes) -> None:
        """Create or replace the file. Readers see the old content or the new, never a part."""
        with self.draft() as draft:
            draft._create(content, self)
            draft.rename(self)

    @contextmanager
    def draft(self) -> Iterator["Location"]:
        """A hidden place beside this one, which readers skip. What is left there is deleted."""
        draft = self.parent / f".{uuid4().hex}{DRAFT}"
        try:
            yield draft
        finally:
            draft.delete()

    def names(self) -> list[str]:
        return [entry.name for entry in self.entries()]

    def sweep(self, before: float) -> None:
        """Delete the draft files that runs killed before this time left in the folder."""
        if any(name.endswith(DRAFT) for name in self.names()):
            for entry in self.entries():
                if entry.name.endswith(DRAFT) and not entry.is_folder and entry.modified < before:
                    (self / entry.name).delete()

    def resolved(self) -> "Location":
        """The place itself, if this path is a link to it."""
        return self

    def overlaps(self, other: "Location") -> bool:
        are_nested = all(map(eq, self._parts(), other._parts()))
        return are_nested and self._shares_file_system(other)

    def is_matched_by(self, pattern: "Location") -> bool:
        """Whether reading the glob pattern would take this place in, once it exists."""
        mine, wanted = self._parts(), pattern._parts()
        fits = len(mine) >= len(wanted) and all(map(fnmatchcase, mine, wanted))
        return fits and self._shares_file_system(pattern)

    @abstractmethod
    def _parts(self) -> list[str]:
        """Each name from the root of its file system down."""

    @abstractmethod
    def _shares_file_system(self, other: "Location") -> bool: ...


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
                facts = entry.stat()
                found.append(Entry(entry.name, facts.st_size, entry.is_dir(), facts.st_mtime))
            except FileNotFoundError:  # another run's draft, renamed since the listing
                continue
        return sorted(found)

    def names(self) -> list[str]:
        return sorted(os.listdir(self.path)) if self.is_folder() else []

    def matches(self) -> list[Location]:
        root = Path(self.path.anchor)
        return [LocalLocation(path) for path in sorted(root.glob(str(self.path.relative_to(root))))]

    def size(self) -> int:
        return self.path.stat().st_size

    def read(self) -> bytes:
        return self.path.read_bytes()

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def resolved(self) -> Location:
        return LocalLocation(self.path.resolve())

    def _parts(self) -> list[str]:
        return list(self.path.resolve().parts[1:])

    def _shares_file_system(self, other: Location) -> bool:
        return isinstance(other, LocalLocation)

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

    def _create(self, content: bytes, like: "LocalLocation") -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(like.path, self.path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def rename(self, target: "LocalLocation") -> None:
        self.path.replace(target.path)
