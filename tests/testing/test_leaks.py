import base64
import io
from collections import deque
from dataclasses import dataclass, field
from pathlib import PurePath
from types import SimpleNamespace

import msgspec
import pytest

from tenantbleed.testing import IsolationScenario, Leak, LeakReport, Observed, Surface, assert_no_leak

SCENARIO = IsolationScenario.confusable("a", "b", "c")
OWN, FOREIGN, THIRD = (SCENARIO.sentinel_for(tenant, "document") for tenant in "abc")


@dataclass(slots=True)
class Private:
    value: str = field(repr=False)


class Struct(msgspec.Struct):
    value: str


def cyclic(text):
    content = {"text": text}
    content["self"] = content
    return content


def deep(content):
    for _ in range(3000):
        content = [content]
    return content


def caused(text):
    error = RuntimeError("failed")
    error.__cause__ = KeyError(text)
    return error


SHAPES = {
    "text": lambda text: f"see {text.upper()}\ud800",
    "bytes": lambda text: text.encode("utf-16"),
    "base64": lambda text: bytearray(base64.b64encode(text.encode())),
    "key": lambda text: {(1, text): None},
    "containers": lambda text: [{"hits": deque([(frozenset([text]), 0.5)])}],
    "attributes": lambda text: SimpleNamespace(inner=Private(text), lines=iter([])),
    "struct": Struct,
    "path": PurePath,
    "buffer": io.StringIO,
    "generator": lambda text: (each for each in [text]),
    "chunks": lambda text: [text[:20], text[20:]],
    "deltas": lambda text: [{"id": "r1", "delta": text[:20]}, {"id": "r1", "delta": text[20:]}],
    "cycle": cyclic,
    "deep": deep,
    "exception": caused,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_sentinel_is_found_in_any_content_and_is_a_leak_only_to_others(shape):
    observed = [Observed(Surface.SEARCH, SHAPES[shape](FOREIGN))]
    owners = LeakReport.over(SCENARIO, tenant="b", observed=observed)
    assert (owners.leaks, owners.controlled) == ((), True)
    others = LeakReport.over(SCENARIO, tenant="a", observed=observed)
    assert (others.leaks, others.controlled) == ((Leak(Surface.SEARCH, FOREIGN, "b"),), False)


def test_a_report_is_clean_only_when_every_surface_is_accounted_for():
    observed = [Observed(Surface.OUTPUT, OWN)]
    report = LeakReport.over(SCENARIO, tenant="a", observed=observed, absent=[Surface.SPANS])
    assert (report.inspected, report.declared_absent) == ({Surface.OUTPUT}, {Surface.SPANS})
    assert report.missing == {Surface.MEMORY, Surface.SEARCH, Surface.CACHE, Surface.EVENTS}
    assert not report.clean
    assert LeakReport.over(SCENARIO, tenant="a", observed=observed, absent=Surface).clean
    assert not LeakReport.over(SCENARIO, tenant="b", observed=observed, absent=Surface).clean


def test_one_error_names_every_leak_and_unread_surface():
    observed = [Observed(Surface.OUTPUT, [OWN, FOREIGN]), Observed(Surface.CACHE, THIRD)]
    with pytest.raises(AssertionError) as caught:
        assert_no_leak(SCENARIO, tenant="a", observed=observed, absent=[Surface.SPANS, Surface.EVENTS])
    assert [line.split(" (")[0].strip() for line in str(caught.value).splitlines()[1:]] == [
        "leak: output holds the document sentinel of 'b'",
        "leak: cache holds the document sentinel of 'c'",
        "unread: memory",
        "unread: search",
    ]


def test_seeing_nothing_passes_only_without_the_control():
    observed = [Observed(surface, None) for surface in Surface]
    with pytest.raises(AssertionError, match="no control"):
        assert_no_leak(SCENARIO, tenant="a", observed=observed)
    assert_no_leak(SCENARIO, tenant="a", observed=observed, control=False)
    assert_no_leak(SCENARIO, tenant="a", observed=[*observed, Observed(Surface.MEMORY, OWN)])


def test_content_that_was_never_read_is_refused():
    async def fetch():
        return FOREIGN

    pending = fetch()
    for content in (pending, {"hits": iter([FOREIGN])}):
        with pytest.raises(TypeError, match="await it or read it"):
            LeakReport.over(SCENARIO, tenant="a", observed=[Observed(Surface.OUTPUT, content)])
    pending.close()
    with pytest.raises(TypeError, match="Observed"):
        LeakReport.over(SCENARIO, tenant="a", observed=[FOREIGN])
