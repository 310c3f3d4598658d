"""Options declared once, as fields with help and rules. Flags, keys and Params come from them."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, TypeVar

from igspark.errors import IgsparkError, suggestion

Self = TypeVar("Self", bound="Declared")


def option(default: Any, doc: str, **rules: Any) -> Any:
    """A field with its help.

    Rules: `choices`; `least` and `most` for a number, whose type is that of `least`; `names` for
    a list of texts; `cuts` if a list of values may stand in for the number. Otherwise it is text,
    or a switch if the default is a boolean. It may be None only if that is its default, or if
    it is `optional`.
    """
    return field(default=default, metadata={"doc": doc, **rules})


@dataclass(frozen=True)
class Declared:
    def __post_init__(self) -> None:
        for declared in fields(self):
            object.__setattr__(self, declared.name, checked(declared, getattr(self, declared.name)))

    @classmethod
    def of(cls: type[Self], **given: Any) -> Self:
        known = [declared.name for declared in fields(cls)]
        for name in given.keys() - known:
            raise IgsparkError(f"Unknown option {name!r}. {suggestion(name, known)}")
        return cls(**given)

    def changed(self: Self, changes: Mapping[str, Any]) -> Self:
        return replace(self, **changes)


def checked(declared: Field[Any], value: Any) -> Any:
    """The value in its declared form, or an error that says what it should be."""
    name, rules = declared.name, declared.metadata
    if rules.get("names"):
        listed = [] if value is None else value
        names = (
            (listed,)
            if isinstance(listed, str) or not hasattr(listed, "__iter__")
            else tuple(listed)
        )
        if not all(isinstance(each, str) for each in names):
            raise IgsparkError(f"{name} must be a list of names, not {value!r}.")
        return names
    if value is None and (declared.default is None or rules.get("optional")):
        return None
    if "choices" in rules and value not in rules["choices"]:
        raise IgsparkError(f"{name} can't be {value!r}. {suggestion(str(value), rules['choices'])}")
    if rules.get("cuts") and isinstance(value, Collection) and not isinstance(value, str):
        if not 1 <= len(value) < rules["most"]:
            raise IgsparkError(f"{name} must list from 1 to {rules['most'] - 1} cuts.")
        return tuple(value)
    if "least" in rules:
        return _number(name, value, rules)
    if not isinstance(value, bool if isinstance(declared.default, bool) else str):
        wanted = "true or false" if isinstance(declared.default, bool) else "text"
        raise IgsparkError(f"{name} must be {wanted}, not {value!r}.")
    return value


def is_required(declared: Field[Any]) -> bool:
    return declared.default is MISSING


def _number(name: str, value: Any, rules: Mapping[str, Any]) -> Any:
    least, most = rules["least"], rules.get("most", float("inf"))
    is_whole = isinstance(least, int)
    if isinstance(value, bool) or not (
        isinstance(value, Integral if is_whole else Real) and least <= value <= most
    ):
        span = f"from {least} to {most}" if "most" in rules else f"of at least {least}"
        raise IgsparkError(f"{name} must be a {'whole ' * is_whole}number {span}, not {value!r}.")
    return type(least)(value)
