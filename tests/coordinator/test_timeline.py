import pytest

from tenantbleed.coordinator.timeline import MOST_MOMENTS, Timeline
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.tally import OpTally, Tally
from tenantbleed.plan.schema import Guards

FINE, FAILING, SLOW = (100, 0, 0.01), (100, 60, 0.01), (100, 0, 2.0)


def fill(timeline, seconds):
    for second, (requests, errors, latency) in enumerate(seconds, 1):
        op = OpTally(requests, {"HTTP 500": errors}, Histogram.of([latency] * requests))
        timeline.add(Tally(ops={"get": op}))
        timeline.close_slice(second, "load")


def test_a_long_run_keeps_every_request_in_a_bounded_number_of_moments():
    moments = []
    fill(Timeline(moments, Guards()), [(3, 1, 0.01)] * 900)
    assert len(moments) == MOST_MOMENTS
    assert [sum(getattr(m, name) for m in moments) for name in ("requests", "errors", "seconds")] == [
        2700,
        900,
        900,
    ]


@pytest.mark.parametrize(
    ("seconds", "guard"),
    [
        ([FINE] * 20 + [FAILING] * 5, "guards.error_rate"),
        ([FINE] * 20 + [SLOW], "guards.p99"),
        ([FINE] * 20 + [FAILING], None),
        ([FAILING, SLOW] + [FINE] * 5, None),
        ([FAILING] * 4, None),  # less than a window
        ([(2, 2, 0.01)] * 9, None),  # too few to tell
    ],
)
def test_guards_go_by_the_last_window(seconds, guard):
    timeline = Timeline([], Guards(error_rate=0.5, p99=1.0))
    fill(timeline, seconds)
    tripped = timeline.tripped(len(seconds))
    assert (tripped and tripped.partition(":")[0]) == guard
