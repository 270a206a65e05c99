"""Every check of a record's lifecycle, for a plugin's steps, which may call for any of them."""

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.scenarios import afterlife, deletion, integrity, poisoning


def check_lifecycle(index: HistoryIndex, result: Assessment) -> None:
    for scenario in (deletion.SCENARIO, afterlife.REINGEST, integrity.SCENARIO, poisoning.SCENARIO):
        scenario.check(index, result)
