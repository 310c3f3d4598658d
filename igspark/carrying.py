"""Tasks carry igspark's code with them, so executors need no install."""

import marshal
import pickle
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyspark import cloudpickle

Work = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]
DRIVER = uuid4().hex  # a worker keeps the code of one driver from task to task


def carried(work: Work) -> Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]:
    """`work` in a form that refers to nothing of igspark's until it has brought that along."""
    modules = {name: _code(name) for name in list(sys.modules) if name.split(".")[0] == "igspark"}
    pickled = cloudpickle.dumps(work)

    class Importer:
        driver, code = DRIVER, modules

        def find_spec(self: Any, name: str, *_: Any) -> ModuleSpec | None:
            return ModuleSpec(name, self, is_package=True) if name in self.code else None

        def create_module(self, _: Any) -> None:
            pass

        def exec_module(self, module: Any) -> None:
            exec(marshal.loads(zlib.decompress(self.code[module.__name__])), vars(module))

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        earlier = [own for own in sys.meta_path if type(own).__qualname__ == Importer.__qualname__]
        if [getattr(own, "driver", None) for own in earlier] != [Importer.driver]:
            for name in [name for name in sys.modules if name.split(".")[0] == "igspark"]:
                del sys.modules[name]
        sys.meta_path[:] = [Importer(), *(own for own in sys.meta_path if own not in earlier)]
        yield from pickle.loads(pickled)(batches)
        for _ in batches:  # a task that gave up early must still drain its input
            pass

    return run


@cache
def _code(name: str) -> bytes:
    loader: Any = sys.modules[name].__loader__
    return zlib.compress(marshal.dumps(loader.get_code(name)), 1)
