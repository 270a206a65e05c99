"""Applies a plan's expressions to a reply, in the same way for every kind of target."""

import re
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from tenantbleed.plan import schema
from tenantbleed.plan.placeholders import as_text, cursor_parameter
from tenantbleed.plan.schema import Expression, Match
from tenantbleed.targets.extraction import Lookup, as_records, compile_lookup, first_group, from_columns
from tenantbleed.targets.protocol import StoredRecord

_HEADER_SOURCES = ("header:", "cookie:")
_LINK = re.compile(r'<([^<>]*)>((?:[^<"]|"[^"]*")*+)')
_LINK_PARAMETER = re.compile(r';\s*+([^\s;,=]++)\s*+=\s*+("[^"]*"|[^\s;,]*)')
_NOTHING_TO_EXTRACT = schema.Operation()


class Reading(Struct, frozen=True):
    request: schema.RequestSpec  # says what a status means, and what to capture
    operation: schema.Operation  # for a poll, the operation whose result it fetches

    @classmethod
    def of(cls, request: schema.RequestSpec) -> "Reading":
        return cls(request, request if isinstance(request, schema.Operation) else _NOTHING_TO_EXTRACT)


class ExtractingReply(ABC):
    __slots__ = ("_reading",)

    _reading: Reading

    @abstractmethod
    def documents(self) -> list[Any]:
        """The decoded body, or each event of a stream."""

    @abstractmethod
    def texts(self) -> list[bytes]: ...

    def _from_headers(self, expression: str) -> list[str]:
        return []

    def _lookup(self, expression: Expression) -> Lookup:
        source = expression.source if isinstance(expression, Match) else expression
        if source.startswith(_HEADER_SOURCES):
            return lambda document: self._first(expression)
        return compile_lookup(expression)

    def _find(self, expression: Expression) -> list[Any]:
        """What the expression gives in each document, leaving out null and empty text."""
        if isinstance(expression, Match):
            groups = (first_group(expression.pattern, value) for value in self._find(expression.source))
            return [group for group in groups if group is not None]
        if expression.startswith(_HEADER_SOURCES):
            return self._from_headers(expression)
        found = map(compile_lookup(expression), self.documents())
        return [value for value in found if value is not None and value != ""]

    def _first(self, expression: Expression | None) -> Any:
        found = self._find(expression) if expression else None
        return found[0] if found else None

    def _holds(self, expression: Expression) -> bool:
        # Zero is false, unlike in JMESPath: `"code": 0` is how many services say that all went well.
        return any(self._find(expression))

    def record_id(self) -> Any:
        return _scalar(self._first(self._reading.operation.id))

    def records(self) -> list[StoredRecord] | None:
        expression = self._reading.operation.records
        return None if expression is None else self._records_at(expression)

    def _records_at(self, expression: str | dict[str, str]) -> list[StoredRecord] | None:
        records = []
        for document in self.documents():
            try:
                if isinstance(expression, str):
                    found = as_records(self._lookup(expression)(document))
                else:
                    found = from_columns(
                        {name: self._lookup(at)(document) for name, at in expression.items()}
                    )
            except RecursionError:
                return None
            if found is None:
                return None
            records += found
        return records

    def captures(self) -> dict[str, Any]:
        wanted = self._reading.request.capture.items()
        return {name: value for name, expression in wanted if (value := self._first(expression)) is not None}

    def cursor(self) -> Any:
        expression = self._reading.operation.next
        found = self._find(expression) if expression else []
        cursor = None if not found or found[-1] is False else found[-1]
        # Many services give a link to the next page, which has the cursor among its parameters.
        if isinstance(cursor, str) and (name := cursor_parameter(self._reading.operation)):
            if cursor.startswith("<"):  # a whole Link header
                cursor = _next_link(", ".join(map(str, found)))
            return dict(parse_qsl(cursor.partition("?")[2])).get(name, cursor) or None
        return cursor

    def reply_id(self) -> str | None:
        found = _scalar(self._first(self._reading.operation.reply_id))
        return None if found is None else str(found)

    def pending(self) -> bool:
        request = self._reading.request
        return isinstance(request, schema.Poll) and not self._holds(request.until)


def answer_text(found: Any) -> str:
    """An answer may come as a list of parts."""
    parts = found if isinstance(found, list) else [found]
    try:
        return "".join([as_text(part) for part in parts if part is not None])
    except RecursionError:
        return ""


def _next_link(header: str) -> str:
    """A link's `rel` may stand anywhere among its parameters, in any case, and may list several relations."""
    for address, parameters in _LINK.findall(header):
        if "next" in dict(_LINK_PARAMETER.findall(parameters.lower())).get("rel", "").strip('"').split():
            return str(address)
    return ""


def _scalar(found: Any) -> Any:
    """An id; batch endpoints give it in a list of one."""
    if isinstance(found, list) and len(found) == 1:
        found = found[0]
    return None if isinstance(found, list | dict | bool) else found
