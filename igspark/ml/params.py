"""Params made from the declared options, and the saving and loading that all stages share."""

from collections.abc import Callable, Mapping
from dataclasses import Field, fields
from functools import partial
from typing import Any, ClassVar, TypeVar

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCols, HasLabelCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)

from igspark.declared import Declared, checked
from igspark.errors import IgsparkError, suggestion
from igspark.jvm.versions import has_jvm

FORMAT_VERSION = 2
Class = TypeVar("Class", bound=type)


def declares(options: type[Declared], *names: str, **renamed: str) -> Callable[[Class], Class]:
    """Give a stage a Param, getter and setter for each named option: `rank_by` becomes `rankBy`."""
    by_name = {declared.name: declared for declared in fields(options)}
    params = {camel_case(name): by_name[name] for name in names} | {
        new: by_name[old] for new, old in renamed.items()
    }

    def decorate(stage: Any) -> Any:
        stage._declared = stage._declared | {name: (options, own) for name, own in params.items()}
        for name, declared in params.items():
            doc = declared.metadata["doc"] + "".join(
                f" ({', '.join(c)})" for c in [declared.metadata.get("choices")] if c
            )
            setattr(
                stage,
                name,
                Param(Params._dummy(), name, doc, partial(_converted, options, declared.name)),
            )
        return with_accessors(*params)(stage)

    return decorate


def with_accessors(*names: str) -> Callable[[Class], Class]:
    def decorate(stage: Class) -> Class:
        for name in names:
            for verb, method in zip(("get", "set"), _accessors(name), strict=True):
                method.__name__ = f"{verb}{name[0].upper()}{name[1:]}"
                method.__doc__ = f"{verb.title()}s {name}: {getattr(stage, name).doc}"
                setattr(stage, method.__name__, method)
        return stage

    return decorate


def _accessors(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def getter(self: Params) -> Any:
        return self.getOrDefault(name)

    def setter(self: Params, value: Any) -> Params:
        return self._set(**{name: value})

    return getter, setter


@with_accessors("inputCols", "labelCol")
class Stage(HasInputCols, HasLabelCol, DefaultParamsWritable, DefaultParamsReadable):  # type: ignore[type-arg]
    _declared: ClassVar[dict[str, tuple[type[Declared], Field[Any]]]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, **params: Any) -> None:
        super().__init__()
        defaults = {
            name: _converted(kind, own.name, own.default)
            for name, (kind, own) in self._declared.items()
        }
        self._setDefault(**defaults | self._defaults)
        self.setParams(**params)

    def setParams(self, **params: Any) -> Any:
        """Sets the Params given by keyword."""
        for name in params:
            if not self.hasParam(name):
                raise IgsparkError(
                    f"Unknown Param {name!r}. {suggestion(name, (p.name for p in self.params))}"
                )
        # As in MLlib, None leaves a Param unset; for the declared options it has a meaning.
        return self._set(
            **{k: v for k, v in params.items() if v is not None or k in self._declared}
        )

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader[Any]:
        return _Reader(cls)

    def _given(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _options(self, options: type[Declared]) -> dict[str, Any]:
        """The Params that came from these options, under the options' own names."""
        return {
            own.name: self.getOrDefault(name)
            for name, (kind, own) in self._declared.items()
            if kind is options
        }


class Fitted(Stage):
    # Only Params are saved, so what was fitted is one too.
    fitted: Param[Any] = Param(
        Params._dummy(), "fitted", "what fit found, as plain JSON data", TypeConverters.identity
    )

    @property
    def _fitted(self) -> Mapping[str, Any]:
        if not self.isSet(self.fitted):
            raise IgsparkError("This model is empty. Get one from fit, or from load.")
        return self.getOrDefault(self.fitted)

    def explainParam(self, param: Any) -> str:
        return (
            f"fitted: {self.fitted.doc}"
            if self._resolveParam(param).name == "fitted"
            else super().explainParam(param)
        )


class _Writer(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        # Before Spark 4 only a SparkContext will do; Spark Connect has none.
        context: Any = self.sc if has_jvm(self.sparkSession) else self.sparkSession
        self.saveMetadata(self.instance, path, context, {"igsparkFormat": FORMAT_VERSION})

    def _handleOverwrite(self, path: str) -> None:
        if has_jvm(self.sparkSession):
            super()._handleOverwrite(path)
        else:
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(path, True)


class _Reader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        context: Any = self.sc if has_jvm(self.sparkSession) else self.sparkSession
        metadata = self.loadMetadata(path, context)
        if metadata["class"].rpartition(".")[2] != self.cls.__name__:
            raise IgsparkError(
                f"{path} holds a {metadata['class']}, not a {self.cls.__name__}. "
                "Load it with that class."
            )
        if metadata["igsparkFormat"] > FORMAT_VERSION:
            raise IgsparkError(
                f"{path} is in format {metadata['igsparkFormat']}, from a newer igspark. "
                "Upgrade igspark."
            )
        stage: Any = self.cls()
        stage._resetUid(metadata["uid"])
        self.getAndSetParams(stage, metadata)
        if metadata["igsparkFormat"] == 1 and stage.hasParam("encoding"):
            stage._setDefault(encoding="index")  # the only one that there was
        return stage


def _converted(options: type[Declared], name: str, value: Any) -> Any:
    # By name, because a Param must survive copying and pickling, and a dataclass field does not.
    value = checked(next(own for own in fields(options) if own.name == name), value)
    return list(value) if isinstance(value, tuple) else value


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
