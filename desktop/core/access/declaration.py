"""Annotation types that declare a rule or a policy key on a field of `Rules` or `Policy`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Literal, NamedTuple

ValueType = Literal[
    "switch",
    "text",
    "lines",
    "address",
    "addresses",
    "write mode",
    "tools",
    "sections",
    "ids",
    "matters",
    "path",
    "proxy",
    "days",
    "patterns",
    "people",
    "version",
]
Topic = Literal["Your firm", "Limits for everyone", "Limits for one person", "Ways in", "Oversight", "Network"]
FIRST_VERSION = "0.1.0"


class Key(NamedTuple):
    """Declares the annotated field as a policy key, named after the field."""

    form: ValueType
    title: str
    effect: str
    if_absent: str = "none"
    example: object = None  # invented sample value; if None, it is generated from the `ServiceCatalog`
    since: str = FIRST_VERSION  # earlier versions deny all access if the policy contains the key
    topic: Topic = "Limits for everyone"  # section heading in the policy editor


class Option(NamedTuple):
    """A `casekey access` flag that modifies a rule. Flags apply in declaration order: declare the stricter last."""

    flag: str
    operation: Literal["set", "add", "remove", "clear"]
    argument_type: Literal["write mode", "switch", "tool", "section", "id", "document", "thread", "nothing"]
    help: str


class Rule(NamedTuple):
    stricter: Callable[[Any, Any], Any]  # merges two values into one that allows only what both allow
    label: str = ""  # label in the output of `casekey access`
    needs_matters: bool = True


def get_field_annotations[T](dataclass_type: Any, annotation_type: type[T]) -> list[tuple[str, T]]:
    """Return (field name, annotation) for each annotation of `annotation_type` on the fields of `dataclass_type`."""
    pairs = (
        (field.name, annotation)
        for field in fields(dataclass_type)
        for annotation in getattr(field.type, "__metadata__", ())
    )
    return [(name, annotation) for name, annotation in pairs if isinstance(annotation, annotation_type)]
