import pytest

from tenantbleed.coordinator.settings import settle
from tenantbleed.plan.schema import Load, Stage

STAGES = (Stage(duration=5, rate=10),)


@pytest.mark.parametrize(
    ("load", "flags", "expected"),
    [
        (Load(), {}, {"duration": 3, "concurrency": 8, "workers": 1}),
        (Load(), {"rate": 50}, {"duration": 10, "concurrency": 512}),
        (Load(), {"episodes": 50}, {"duration": None, "concurrency": 16}),
        (Load(), {"duration": 0.0, "seed": 0}, {"duration": 0, "seed": 0}),
        (Load(rate=5, duration=60), {"rate": 9, "duration": None}, {"rate": 9, "duration": 60}),
        (Load(), {"workers": 4, "concurrency": 2}, {"workers": 2}),
        (Load(stages=STAGES), {"concurrency": 3}, {"stages": STAGES, "concurrency": 3}),
        (Load(stages=STAGES), {"duration": 1.0}, {"stages": ()}),
    ],
)
def test_flags_win_over_the_plan_and_defaults_bound_the_run(load, flags, expected):
    settled = settle(load, flags)
    assert {name: getattr(settled, name) for name in expected} == expected
