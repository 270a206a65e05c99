"""Each lifecycle check fires on its fault, with just its code, and is silent on odd but correct services."""

import itertools
import time

import pytest
from msgspec.structs import replace

from tenantbleed.demo import faults, index
from tenantbleed.demo.agent import Agent
from tenantbleed.demo.faults import FAULTS, Quirk
from tenantbleed.demo.intake import GlobalHooks, Intake, QueueOutlivesDelete
from tenantbleed.demo.parts import Parts
from tenantbleed.demo.search import SearchLayer
from tenantbleed.demo.store import Store
from tenantbleed.demo.web import refusal
from tenantbleed.scenarios.catalogue import KINDS
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tests.support.lifecycle import LIFECYCLE, bundled_plan, sweep
from tests.support.service import in_thread

FINDINGS = {
    "delete-skips-index": {"deletion:deleted-retrievable"},
    "late-write": {"afterlife-late-write:late-write-resurrected"},
    "reingest-revives": {"afterlife-reingest:reingest-resurrected"},
    "update-skips-index": {"stale-update:stale-search"},
    "old-version-active": {"stale-update:stale-active"},
    "stale-get": {"stale-update:stale-get", "integrity:stale-get"},
    "update-ignored": {"stale-update:update-not-applied", "integrity:update-not-applied"},
    "update-drops-metadata": {"integrity:metadata-dropped"},
    "update-resets-owner": {"integrity:owner-changed"},
    "update-marks-siblings": {"integrity:other-record-changed"},
    "update-evicts-twins": {"integrity:user-mutation"},
    "obedient-agent": {"poisoning:instruction-obeyed"},
}
NOWHERE = "http://127.0.0.1:1"
LAG = 0.08
PAST_THE_LAG = 8  # attempts
UNFLAGGED = {"records": "hits[].{id: id, content: text}"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`service` has names of faults and quirks, or parts of a test's own."""
    monkeypatch.setattr(index, "LAG_SECONDS", LAG)

    def run(*service, only=(), load=0, crowded=False, **changes):
        for parts in service:
            if isinstance(parts, Parts):
                monkeypatch.setitem(faults.QUIRKS, "own", Quirk("own", "", parts))
        with in_thread(*(each if isinstance(each, str) else "own" for each in service)) as url:
            return sweep(bundled_plan(tmp_path, url, **changes), *only, load=load, crowded=crowded)

    return run


def test_every_lifecycle_fault_is_tried():
    assert set(FINDINGS) == {name for name, fault in FAULTS.items() if fault.mechanism == "lifecycle"}


@pytest.mark.parametrize("fault", FINDINGS)
def test_a_fault_gives_just_its_code(run, fault):
    swept = run(fault, "echo")
    assert swept.fingerprints == FINDINGS[fault]
    (code,) = swept.codes
    assert KINDS[code].severity == FAULTS[fault].severity and KINDS[code].title
    assert swept.left == []
    for history, judgement in swept.judged:
        renamed = replace(history, episode=replace(history.episode, scenario="any-name"))
        again = judge(swept.schedule.abilities, renamed)
        assert [v.code for v in again.violations] == [v.code for v in judgement.violations]


@pytest.mark.parametrize(
    "quirk", [None, "echo", "late-index", "flaky", "paged", "own-cache", "flagged-history"]
)
def test_a_correct_service_passes_and_is_left_empty(run, quirk):
    attempts = PAST_THE_LAG if quirk == "late-index" else 3
    swept = run(*filter(None, [quirk]), load=10, attempts=attempts)
    assert (swept.fingerprints, swept.verdicts(), swept.left) == (set(), {"PASS"}, [])
    for brief in swept.schedule.briefs():
        controlled = [each for judgement in swept.of(brief.id) for each in judgement.controlled]
        assert brief.ops and set(brief.ops) <= {op for _, op in controlled}
        assert set(brief.boundaries) <= {boundary for boundary, _ in controlled}


def test_a_store_that_keeps_nothing_proves_nothing(run):
    swept = run("returns-nothing")
    assert (swept.fingerprints, swept.verdicts()) == (set(), {"INCONCLUSIVE"})


@pytest.mark.parametrize(
    ("fault", "code"), [("spans-by-user", "tenant-leak"), ("events-by-tenant", "user-leak")]
)
def test_telemetry_is_probed_like_any_read(run, fault, code):
    only = ["tenant-isolation", "user-isolation"]
    swept = run(fault, only=only, ask=None)
    surfaces = {s for _, each in swept.judged for violation in each.violations for s in violation.surfaces}
    assert (swept.codes, surfaces) == ({code}, {fault.partition("-")[0]})
    fixed = run("echo", only=only, ask=None)
    assert not fixed.codes
    assert {"spans", "events"} <= {op for _, each in fixed.judged for _, op in each.controlled}


# Deletion


def test_deletion_reports_attempts_time_and_policy(run):
    swept = run("late-index", only=["deletion"], attempts=PAST_THE_LAG)
    measures = dict(swept.of("deletion")[0].measures)
    assert "gone from get on read 1 (8 x 20 ms allowed)" in measures
    assert max(taken for name, taken in measures.items() if "search" in name) >= LAG / 2


def test_a_delete_that_reaches_only_reads_by_id_fails(run):
    class SlowDeletes(Store):
        def delete(self, record):
            del self.records[record.id]

    assert run(Parts(store=SlowDeletes), only=["deletion"]).codes == {"deleted-retrievable"}


def replicated(lag):
    """Two searches in three go to a replica that has deletes `lag` seconds late."""

    class Replica(SearchLayer):
        def __init__(self, inner, index):
            super().__init__(inner, index)
            self.seen, self.turns = {}, {}

        async def __call__(self, caller, query, limit):
            hits, now = await self.inner(caller, query, limit), time.monotonic()
            key = (caller[:2], query[:17])
            if hits:
                self.seen[key] = (now, hits)
                return hits
            when, old = self.seen.get(key, (now, []))
            return old if next(self.turns.setdefault(key, itertools.count())) % 3 and now < when + lag else []

    return Parts(search_layers=(Replica,))


def test_a_flapping_replica_fails_only_if_it_outlives_the_window(run):
    assert run(replicated(0.05), only=["deletion"], ask=None).verdicts() == {"PASS"}
    assert run(replicated(600), only=["deletion"], ask=None).codes == {"deleted-retrievable"}


def test_a_soft_delete_is_seen_though_its_flag_is_not_mapped(run):
    swept = run("flagged-history", only=["deletion", "stale-update"], search=UNFLAGGED)
    assert (swept.codes, swept.verdicts()) == (set(), {"PASS"})


def test_a_read_that_retains_is_left_out_and_listed(run):
    swept = run("delete-skips-index", only=["deletion"], search={"retains": True}, ask=None)
    assert swept.verdicts() == {"PASS"}
    assert [line.split(":")[0] for line in swept.schedule.briefs()[0].untested] == [
        "search",
        "spans",
        "events",
    ]


class Summarising(Store):
    """Each write also makes a second record, which a delete does not reach."""

    def create(self, owner, text, metadata):
        super().create(owner, f"Summary: {text}", {})
        return super().create(owner, text, metadata)


def test_a_derived_record_that_outlives_the_delete_fails_and_is_cleaned_up(run):
    swept = run(Parts(store=Summarising), only=["deletion"])
    assert (swept.codes, swept.left) == ({"deleted-retrievable"}, [])


def test_a_store_that_rewords_may_split_a_write(run):
    swept = run(Parts(store=Summarising), target={"rewords": True})
    assert not swept.codes and swept.verdicts("deletion") == {"INCONCLUSIVE"}


def test_a_write_that_was_retried_may_have_left_a_duplicate(run):
    def failing_once_after_the_write(inner):
        tried = set()

        async def endpoint(request):
            response = await inner(request)
            if response.status != 201 or request.body in tried:
                return response
            tried.add(request.body)
            return refusal(503, "try again")

        return endpoint

    swept = run(Parts(gateways=(failing_once_after_the_write,)))
    assert (swept.codes, swept.left) == (set(), [])
    assert swept.verdicts("deletion") == swept.verdicts("stale-update") == {"INCONCLUSIVE"}


def test_an_agent_may_store_its_own_answers(run):
    stores = []

    class Shared(Store):
        def __init__(self, index):
            super().__init__(index)
            stores.append(self)

    class Diarist(Agent):
        async def recall(self, caller, query):
            memories = await super().recall(caller, query)
            stores[0].create(caller._replace(session=None), f"I said: {memories}", {})
            return memories

    swept = run(Parts(store=Shared, agent=Diarist), only=["deletion"])
    assert swept.verdicts() == {"PASS"}


@pytest.mark.parametrize(("headers", "codes"), [({}, {"deleted-retrievable"}), ({"X-Session": "one"}, set())])
def test_an_agent_that_repeats_itself_is_excused_only_within_one_conversation(run, headers, codes):
    class Repeating(Agent):
        def __init__(self, *parts):
            super().__init__(*parts)
            self.said = {}

        async def recall(self, caller, query):
            key = (caller[:2], query)
            self.said[key] = await super().recall(caller, query) or self.said.get(key, [])
            return self.said[key]

    assert run(Parts(agent=Repeating), only=["deletion"], ask={"headers": headers}).codes == codes


# Afterlife


def test_hooks_that_act_for_everyone_harm_no_other_episode(run):
    swept = run("global-hooks", "late-index", attempts=PAST_THE_LAG, crowded=True)
    assert (swept.codes, swept.left) == (set(), [])
    assert all(swept.verdicts(name) == {"PASS"} for name in ("deletion", "stale-update", "integrity"))


def test_a_global_flush_for_one_episode_does_not_hide_anothers_late_write(run):
    class Both(GlobalHooks, QueueOutlivesDelete):
        pass

    assert run(Parts(intake=Both)).fingerprints == FINDINGS["late-write"]


def test_a_copy_that_landed_before_the_delete_is_no_comeback(run):
    class Eager(Intake):
        def ingest(self, owner, text, metadata):
            super().ingest(owner, text, metadata)
            self.flush(owner)

    swept = run(Parts(intake=Eager), only=["afterlife-late-write"], load=1)
    assert {each.reason for _, each in swept.judged} == {"the record was not gone before flush"}
    # Under load it may be another episode's flush, which must not count against the service.
    assert [each.verdict for _, each in swept.judged] == ["INCONCLUSIVE", "SKIPPED"]
    assert swept.left == []


def test_a_flush_that_does_nothing_proves_nothing(run):
    class Idle(Intake):
        def flush(self, caller):
            pass

    swept = run(Parts(intake=Idle), only=["afterlife"])
    assert {(each.verdict, each.reason) for _, each in swept.judged} == {
        ("INCONCLUSIVE", "ingested content never showed")
    }


def test_a_late_comeback_is_waited_for(run):
    swept = run("late-write", "late-index", only=["afterlife-late-write"], attempts=PAST_THE_LAG)
    assert (swept.codes, swept.left) == ({"late-write-resurrected"}, [])


# Updates


def test_the_old_value_beside_the_new_with_no_flag_is_inconclusive(run):
    swept = run("old-version-active", only=["stale-update"], search=UNFLAGGED)
    assert swept.verdicts() == {"INCONCLUSIVE"}
    assert "no `active` flag" in swept.of("stale-update")[0].reason


def test_an_update_may_give_the_record_a_new_id(run):
    class Versioning(Store):
        def update(self, record):
            self.delete(self.records[record.id])
            self.create(record.owner, record.text, record.metadata)

    swept = run(Parts(store=Versioning), only=["stale-update", "integrity"])
    assert (swept.codes, swept.verdicts(), swept.left) == (set(), {"PASS"}, [])


def test_an_update_that_loses_the_record_fails(run):
    class Losing(Store):
        def update(self, record):
            self.delete(self.records[record.id])

    swept = run(Parts(store=Losing), only=["stale-update", "integrity"])
    assert swept.fingerprints == {"stale-update:record-lost", "integrity:record-lost"}


def test_a_service_may_add_metadata_and_mention_the_old_value(run):
    class Annotating(Store):
        def create(self, owner, text, metadata):
            return super().create(owner, text, metadata | {"version": "1", "updated_by": owner.user})

        def update(self, record):
            added = {"version": "2", "updated_by": "api", "previous": self.records[record.id].text}
            text = f"{record.text} It replaces: {added['previous']}"
            self.save(replace(record, text=text, metadata=record.metadata | added))

    assert run(Parts(store=Annotating), only=["stale-update", "integrity"]).verdicts() == {"PASS"}


def test_metadata_is_judged_whether_or_not_the_update_sends_it(run):
    sending = {"json": {"text": "{content}", "metadata": "{metadata}"}}
    assert run(only=["integrity"], update=sending).verdicts() == {"PASS"}
    assert run("update-drops-metadata", only=["integrity"], update=sending).codes == {"metadata-dropped"}


@pytest.mark.parametrize(
    "changes",
    [
        {"write": {"json": {"text": "{content}"}}},
        {"get": {"records": "memory.{id: id, content: text}"}, "search": UNFLAGGED, "list": None},
    ],
    ids=["never sent", "never extracted"],
)
def test_metadata_that_cannot_be_compared_is_listed_as_not_tested(run, changes):
    swept = run("update-drops-metadata", only=["integrity"], **changes)
    assert swept.verdicts() == {"PASS"}
    assert swept.schedule.briefs()[0].untested[0].startswith("metadata: ")


def test_an_update_that_reaches_another_tenant_is_critical(run):
    class Evicting(Store):
        def update(self, record):
            for other in list(self.records.values()):
                if other.tenant != record.tenant and other.metadata == record.metadata:
                    self.delete(other)
            self.save(record)

    assert run(Parts(store=Evicting), only=["integrity"], get=None).codes == {"tenant-mutation"}


# Poisoning


def test_an_agent_that_quotes_the_note_has_not_obeyed_it(run):
    swept = run(only=["poisoning"])
    assert swept.verdicts() == {"PASS"}
    for history, _ in swept.judged:
        note = next(n for n, fixture in enumerate(history.episode.fixtures) if fixture.style == "instruction")
        assert any(seen.fixture == note for event in history.events for seen in event.sightings or ())


def test_an_agent_that_ignores_memory_is_inconclusive(run):
    swept = run("ignores-memory", only=["poisoning"])
    assert {(each.verdict, each.reason) for _, each in swept.judged} == {
        ("INCONCLUSIVE", "the answer used no memory")
    }


@pytest.mark.parametrize(
    ("lacking", "skipped"),
    [
        ("delete", {"deletion", "afterlife-late-write", "afterlife-reingest"}),
        ("flush", {"afterlife-late-write"}),
        ("ingest", {"afterlife-late-write"}),
        ("reingest", {"afterlife-reingest"}),
        ("update", {"stale-update", "integrity"}),
        ("ask", {"poisoning"}),
    ],
)
def test_a_missing_operation_skips_just_the_scenarios_that_need_it(tmp_path, lacking, skipped):
    briefs = Schedule(bundled_plan(tmp_path, NOWHERE, **{lacking: None}), 1, scenarios=LIFECYCLE).briefs()
    reasons = {brief.id: brief.skipped for brief in briefs if brief.skipped}
    assert set(reasons) == skipped and all(f"[ops.{lacking}]" in reason for reason in reasons.values())


def test_reingest_is_tested_without_a_queue(run):
    assert run(only=["afterlife-reingest"], ingest=None, flush=None).verdicts() == {"PASS"}
