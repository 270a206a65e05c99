"""Two owners' equal records are kept for the whole run, so that a job which merges them is caught."""

import time

import pytest

from tests.support.memos import Memos, serving
from tests.support.runs import run_here

AGE = 1.5  # seconds; longer than any of the sweep's records lives


class WithAJob(Memos):
    """Before each request, a job looks at the records that have aged."""

    async def answer(self, request, caller, body):
        for name in self.doomed([m for m in self.memos.values() if time.monotonic() - m["at"] > AGE]):
            del self.memos[name]
        return await super().answer(request, caller, body)


class Merges(WithAJob):
    def doomed(self, aged):
        first = {}
        return [memo["id"] for memo in aged if first.setdefault(memo["text"], memo) is not memo]


class Expires(WithAJob):
    def doomed(self, aged):
        return [memo["id"] for memo in aged]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "fingerprints"), [(Merges, ["write-collision:tenant-overwrite"]), (Expires, [])]
)
def test_a_late_merge_is_a_collision_and_an_expiry_is_not(tmp_path, service, fingerprints):
    with serving(memos := service(), tmp_path) as plan:
        flags = {"scenarios": ("write-collision",), "interleavings": ("turns",), "rate": 50.0}
        report = run_here(plan, duration=AGE + 0.5, workers=1, **flags)
    assert [finding.fingerprint for finding in report.findings] == fingerprints
    assert not memos.memos
