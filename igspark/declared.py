"""Options declared once, as fields with help and rules. Flags, keys and Params come from them."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeVar

from igspark.errors import IgsparkError, suggestion

Self = TypeVar("Self", bound="Declared")
MOST_LISTED = 1000


def option(default: Any, doc: str, **rules: Any) -> Any:
    """A field with its help.

    Rules: `choices`; `least` and `most` for a number, whose type is that of `least`; `names` for
    a list of texts; `cuts` if a list of values may stand in for the number, or `word` if that may;
    `by_column` for a list of values for each of some columns; `value` for a value of any type.
    Otherwise it is text, or a switch if the default is a boolean. It may be None only if that is
    its default, or if it is `optional`.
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
    if rules.get("by_column"):
        return _by_column(name, value)
    if rules.get("value") or (isinstance(value, str) and value == rules.get("word")):
        return _plain(name, value)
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


def _by_column(name: str, value: Any) -> dict[str, list[Any]] | None:
    """A list alone is for all the columns."""
    lists = dict(value) if isinstance(value, Mapping) else {"*": value}
    for column, own in lists.items():
        is_list = isinstance(own, Collection) and not isinstance(own, str)
        lists[column] = [_plain(name, each) for each in (own if is_list else [own])]
        if not isinstance(column, str) or len(lists[column]) >= MOST_LISTED:
            raise IgsparkError(
                f"{name} must give under {MOST_LISTED:,} values for each column's name."
            )
    return {column: own for column, own in lists.items() if own} or None


def _plain(name: str, value: Any) -> Any:
    """As JSON holds it."""
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, str | Real | date | Decimal) or value != value:
        raise IgsparkError(f"{name} can't hold {value!r}. Give numbers, dates or text.")
    return str(value) if isinstance(value, date | Decimal) else value


def _number(name: str, value: Any, rules: Mapping[str, Any]) -> Any:
    least, most = rules["least"], rules.get("most", float("inf"))
    is_whole = isinstance(least, int)
    if isinstance(value, bool) or not (
        isinstance(value, Integral if is_whole else Real) and least <= value <= most
    ):
        span = f"from {least} to {most}" if "most" in rules else f"of at least {least}"
        span += f", or {rules['word']!r}" if "word" in rules else ""
        raise IgsparkError(f"{name} must be a {'whole ' * is_whole}number {span}, not {value!r}.")
    return type(least)(value)
