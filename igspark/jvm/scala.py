"""Scala's collections, seen through py4j."""

from collections.abc import Iterator
from typing import Any

SEPARATOR = "\x00\x01"


def kind_of(java_object: Any) -> str:
    return str(java_object.getClass().getSimpleName())


def items(scala_sequence: Any) -> Iterator[Any]:
    indexed = scala_sequence.toIndexedSeq()
    return (indexed.apply(place) for place in range(indexed.size()))


def texts(scala_sequence: Any) -> list[str]:
    """Each item's text, in one call to the JVM where a call per column would take a second."""
    joined: str = scala_sequence.mkString(SEPARATOR)
    return joined.split(SEPARATOR) if joined else []


def parts_with(case_class: Any, place: int, part: Any) -> list[Any]:
    """Its parts with one replaced, for its `copy`. How many there are differs between versions."""
    places = range(case_class.productArity())
    return [part if own == place else case_class.productElement(own) for own in places]
