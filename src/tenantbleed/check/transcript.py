"""Requests and replies as labelled lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tenantbleed.check.diagnosis import Remark, Try, decoded, what_it_has
from tenantbleed.check.locating import is_field_name
from tenantbleed.check.sections import PROBLEM, Section
from tenantbleed.check.tap import Tapped
from tenantbleed.engine.access.messages import AccessCall
from tenantbleed.model.problems import BUSY, REJECTIONS, SERVER_FAULTS, Problem
from tenantbleed.model.reply import Reply
from tenantbleed.schedule.wording import foreign_words, has_made_up_words
from tenantbleed.targets.http import Prepared
from tenantbleed.targets.http.shown import header_lines
from tenantbleed.targets.http.streams import as_utf8

_MOST_RECORDS = 3
_MOST_CALLS = 3
_MOST_ITEMS, _DEEPEST = 20, 16
_HIDDEN = "..."
_ARGUMENTS = ("tenant", "user", "session", "id", "content", "query")
_VECTOR = re.compile(r"\[(?:-?\d[\d.eE+-]{0,30},){15,}+-?\d[\d.eE+-]{0,30}\]")


@dataclass(frozen=True)
class Veil:
    """Shows only the tester's own text and the field names of a reply. The rest may be a customer's."""

    is_raw: bool
    written: str = ""  # whatever the tester has sent

    def body(self, body: bytes) -> str:
        if self.is_raw or not body:
            return _text(body)
        if documents := decoded(body, "sse"):
            return " ".join(_json(self.value(each)) for each in documents[:_MOST_ITEMS])
        shown = self.value(_text(body))
        return f"({len(body):,} bytes)" if shown == _HIDDEN else str(shown)

    def value(self, value: Any, depth: int = 0) -> Any:
        if self.is_raw or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict) and depth < _DEEPEST:
            return {
                key if is_field_name(key) else "*": self.value(item, depth + 1) for key, item in value.items()
            }
        if isinstance(value, list) and depth < _DEEPEST:
            return [self.value(item, depth + 1) for item in value[:_MOST_ITEMS]]
        is_ours = (
            isinstance(value, str) and has_made_up_words(value) and not foreign_words(value, self.written)
        )
        return value if is_ours else _HIDDEN


def of_access(exchanges: list[AccessCall], veil: Veil) -> Iterator[Section]:
    """A section for each login, set-up or teardown step, with the outcome of its last try."""
    steps: dict[str, list[AccessCall]] = {}
    for exchange in exchanges:
        steps.setdefault(exchange.label, []).append(exchange)
    for label, tries in steps.items():
        section = Section(label)
        for exchange in tries[-_MOST_CALLS:]:
            if exchange.prepared:
                section.lines += _request(exchange.prepared)
            if exchange.reply:
                section.add("got", f"{exchange.reply.code} {_access_body(exchange.reply, veil)}")
            if exchange.captured:
                section.add("captured", ", ".join(f"{{{name}}}" for name in exchange.captured))
        if tries[-1].problem:
            section.add(PROBLEM, f"It {tries[-1].problem}.")
        yield section


def _access_body(reply: Reply, veil: Veil) -> str:
    """What was granted may hold secrets that no capture names, so only a refusal is ever quoted."""
    body = reply.texts()[0]
    is_refusal = reply.problem in (REJECTIONS | BUSY | SERVER_FAULTS) - {Problem.REDIRECTED}
    return veil.body(body) if is_refusal or not body else what_it_has(decoded(body, "sse"))


def of_try(name: str, tried: Try, veil: Veil) -> Iterator[Remark]:
    calls = tried.calls
    for number, call in enumerate(calls):
        if number < _MOST_CALLS - 1 or number == len(calls) - 1:
            yield from _request(call.request, with_headers=not number)
            yield "got", _response(call, veil)
        elif number == _MOST_CALLS - 1:
            yield "sent", f"({len(calls) - _MOST_CALLS} more like it)"
    if tried.reply and not calls:
        given = [(key, tried.values[key]) for key in _ARGUMENTS if tried.values.get(key) is not None]
        yield "called", f"{name}({', '.join(f'{key}={_json(value)}' for key, value in given)})"
        show = veil.body if tried.is_answered else _text  # an exception is the adapter's own text
        yield "got", show(tried.reply.texts()[0]) or "None"


def of_subscription(tried: Try, veil: Veil) -> Iterator[Remark]:
    """The tester's own hang-up is not shown as a failure."""
    for call in tried.calls:
        yield from _request(call.request)
        yield "got", f"{call.response.status or 'no head'} {veil.body(call.response.body)}"


def extracted(tried: Try, veil: Veil) -> Iterator[Remark]:
    records, reply = tried.event.records, tried.reply
    for record in (records or [])[:_MOST_RECORDS]:
        parts = {name: getattr(record, name) for name in record.__struct_fields__}
        yield (
            "records",
            _json(veil.value({name: value for name, value in parts.items() if value is not None})),
        )
    if records is not None and not 0 < len(records) <= _MOST_RECORDS:
        yield "records", f"({len(records):,} in all)" if records else "none"
    if reply:
        found = {"text": reply.text(), "reply_id": reply.reply_id(), "next": reply.cursor()}
        yield from ((label, str(veil.value(value))) for label, value in found.items() if value is not None)


def cookies_in(calls: list[Tapped]) -> Iterator[str]:
    """A service may hand out a new cookie with any reply, and echo it in the next."""
    for call in calls:
        for name, value in call.response.headers:
            if name == b"set-cookie":
                cookie = value.decode(errors="replace").partition(";")[0].partition("=")[2].strip()
                yield from [cookie] if len(cookie) >= 8 else []


def _request(request: Prepared, *, with_headers: bool = True) -> Iterator[Remark]:
    yield "sent", f"{request.method} {request.url}"
    if with_headers:
        yield from (("sent", line) for line in header_lines(request.headers))
    if request.body:
        yield "sent", _text(request.body)


def _response(call: Tapped, veil: Veil) -> str:
    response = call.response
    if not response.status:
        return f"no answer ({response.problem})"
    took = (response.ended_at - response.started_at) * 1000
    return f"{response.status} in {took:.0f} ms {veil.body(response.body)}"


def _text(body: bytes) -> str:
    text = as_utf8(body).decode(errors="replace")
    return _VECTOR.sub(lambda vector: f"[{vector[0].count(',') + 1} numbers]", text)


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except RecursionError:
        return "(nested too deeply to show)"
