"""JMESPath over a decoded reply."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

from tenantbleed.plan.functions import PlanFunctions
from tenantbleed.plan.placeholders import as_text
from tenantbleed.plan.schema import Expression, Match
from tenantbleed.targets.protocol import StoredRecord

Lookup = Callable[[Any], Any]

# `search` would make a new interpreter for every document.
_INTERPRETER = TreeInterpreter(jmespath.Options(custom_functions=PlanFunctions()))


@lru_cache(maxsize=8192)
def compile_lookup(expression: Expression) -> Lookup:
    """The lookup never raises: an expression that does not fit the document gives None."""
    if isinstance(expression, Match):
        source, pattern = compile_lookup(expression.source), expression.pattern
        return lambda document: first_group(pattern, source(document))
    tree = jmespath.compile(expression).parsed

    def interpret(document: Any) -> Any:
        try:
            return _INTERPRETER.visit(tree, document)
        except (ValueError, TypeError, OverflowError, RecursionError):
            return None

    return interpret


def first_group(pattern: str, value: Any) -> str | None:
    """None if there is no match, or the group is empty. A value that is not text is searched as JSON."""
    try:
        match = None if value is None else re.search(pattern, as_text(value))
    except RecursionError:
        return None
    return match[1] or None if match else None


def _flatten(items: list[Any]) -> list[Any]:
    return [each for item in items for each in (item if type(item) is list else (item,))]


def as_records(found: Any) -> list[StoredRecord] | None:
    """A list, one object or null. Bare text is a record's content; None if it is nothing of the kind."""
    if found is None:
        return []
    if not isinstance(found, list | dict | str):
        return None
    records = []
    for item in _flatten(found) if isinstance(found, list) else (found,):
        if isinstance(item, dict):
            record = _record(item.get("id"), item.get("content"), item.get("metadata"), item.get("active"))
        elif item is None or isinstance(item, str):
            record = _record(None, item, None, None)
        else:
            return None
        if record is not None:
            records.append(record)
    return records


def from_columns(columns: Mapping[str, Any]) -> list[StoredRecord] | None:
    """Parallel arrays, which may be nested one deeper; or the fields of one record."""
    arrays = {name: _flatten(column) for name, column in columns.items() if isinstance(column, list)}
    if not arrays:
        return as_records(dict(columns))
    rows = range(max(map(len, arrays.values())))
    return as_records(
        [{name: array[row] for name, array in arrays.items() if row < len(array)} for row in rows]
    )


def _record(record_id: Any, content: Any, metadata: Any, active: Any) -> StoredRecord | None:
    if record_id in (None, "") and not content and not metadata:
        return None  # `active` is ignored here, because `!deleted` is true of an empty object too
    return StoredRecord(
        record_id,
        content if content is None or type(content) is str else as_text(content),
        metadata if isinstance(metadata, dict) else None,
        None if active is None else active not in (False, "", "false"),
    )
