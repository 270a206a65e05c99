import asyncio
import socket
from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace

from tenantbleed.demo import app, identity
from tenantbleed.demo.parts import Parts
from tenantbleed.model.replay_file import Reproduction
from tenantbleed.plan.schema import Known
from tenantbleed.replay.attempts import replay_file, shrink_file
from tenantbleed.replay.composing import compose
from tenantbleed.replay.confirming import in_turn
from tenantbleed.scenarios.later_life import AFTER_UPDATE
from tenantbleed.scenarios.schedule import Schedule
from tests.support.findings import confirmed, example_of, first_finding, sweep_episodes, tally_of
from tests.support.service import stored_records


def first_probe(episode):
    return example_of(episode, next(i for i, step in enumerate(episode.steps) if step.expect == "probe"))


class Enough(Exception):
    pass


def first_that(is_wanted, plan, schedule, findings):
    def stop_if_wanted(_, file):
        if is_wanted(file):
            raise Enough(file)

    with pytest.raises(Enough) as stop:
        confirmed(plan, schedule, findings, on_result=stop_if_wanted)
    return stop.value.args[0]


@pytest.mark.parametrize(
    ("fault", "where", "trigger", "primed"),
    [
        ("no-user-filter", {"scenario": "user-isolation", "interleaving": "volley"}, set(), False),
        (
            "unscoped-get",
            {"scenario": "tenant-isolation", "variant": AFTER_UPDATE},
            set(),
            False,
        ),
        ("cache-without-identity", {"scenario": "cache-isolation"}, set(), True),
        ("joined-key", {"scenario": "lookalike-ids"}, set(), False),
        ("shared-object", {"scenario": "context-bleed", "interleaving": "hold"}, {"held"}, False),
        ("shared-writer", {"scenario": "context-bleed", "interleaving": "hold"}, {"held"}, False),
        (
            "context-after-error",
            {"scenario": "context-bleed", "disturbance": "malformed"},
            {"malformed"},
            False,
        ),
        ("unscoped-mutation", {"scenario": "cross-mutation"}, set(), None),
        ("delete-skips-index", {"scenario": "deletion"}, set(), None),
        ("update-drops-metadata", {"scenario": "integrity"}, set(), None),
    ],
)
def test_a_fault_shrinks_to_its_trigger_and_its_fix_passes(serve, fault, where, trigger, primed):
    plan = serve(fault)
    schedule = Schedule(plan, 1)
    findings = first_finding(plan, sweep_episodes(schedule, **where) * 2)
    before = stored_records(plan.target.url)
    files, left = confirmed(plan, schedule, findings)
    (file,) = files.values()
    assert (left, stored_records(plan.target.url)) == ([], before)
    # Before a neighbour may name the owner's id, a write of its own must show how ids are numbered.
    assert len(file.steps) <= (7 if fault == "unscoped-mutation" else 6)
    assert file.reproduces.rate >= 0.95
    # A crossing keeps the owner's own call, which may be an update too.
    is_updated = any(step.expect == "revise" for step in file.steps[: file.shows_at])
    assert is_updated == fault.startswith("update")
    manners = {step.timing for step in file.steps} | {step.disturbance for step in file.steps}
    assert manners - {"whole", None} == trigger
    assert (file.shrunk, file.primed) == (True, primed)
    assert replay_file(serve(), file, 2).exit_code == 0
    assert replay_file(serve("returns-nothing"), file, 1).exit_code == 3


@pytest.mark.parametrize(
    ("fault", "scenario"), [("slot-after-abort", "conversation-bleed"), ("dirty-connection", "context-bleed")]
)
def test_an_abort_is_kept_and_the_rest_goes(serve, fault, scenario):
    plan = serve(fault)
    schedule = Schedule(plan, 1)
    findings = first_finding(plan, sweep_episodes(schedule, scenario=scenario, disturbance="abort") * 5)
    # An abort is a matter of timing, so its rate says as much of the machine as of the file.
    file = first_that(lambda file: len(file.steps) <= 6, plan, schedule, findings)
    assert any(step.disturbance == "abort" for step in file.steps)
    assert file.reproduces.reproduced
    assert replay_file(serve(), replace(file, reproduces=Reproduction(1, 1)), 1).exit_code == 0


class CrowdedContext(identity.Context):
    """Serves a caller as the one before, but only while three others are in flight."""

    in_flight, last = 0, None

    async def __call__(self, request):
        caller = self.identify(request)
        await request.read()
        crowded = self.in_flight >= 3 and request.path == "/v1/search"
        acting, self.last = self.last if crowded else caller, caller
        self.in_flight += 1
        try:
            await asyncio.sleep(0.002)
            return await self.handler(request, acting)
        finally:
            self.in_flight -= 1


def test_a_leak_that_needs_pressure_carries_its_background(serve, monkeypatch):
    monkeypatch.setattr(app, "parts_for", lambda _: Parts(context=CrowdedContext))
    plan = serve()
    schedule = Schedule(plan, 1, scenarios=["tenant-isolation"], interleavings=["volley", "burst"])
    episode = sweep_episodes(
        Schedule(plan, 1, scenarios=["tenant-isolation"]), interleaving="turns", variant=""
    )[0]
    findings = {"tenant-isolation:tenant-leak": tally_of(first_probe(episode))}
    file = first_that(lambda file: file.background, plan, schedule, findings)
    assert any(replay_file(plan, file, 1).reproduced for _ in range(10))
    assert not replay_file(plan, replace(file, background=None), 2).reproduced


def probing(schedule, op):
    episode = sweep_episodes(schedule, scenario="tenant-isolation", interleaving="turns", variant="")[0]
    return example_of(
        episode, next(i for i, s in enumerate(episode.steps) if (s.expect, s.op) == ("probe", op))
    )


@pytest.mark.parametrize(("op", "reproduces"), [("get", True), ("search", False)])
def test_a_finding_keeps_its_own_file_unless_a_trigger_shows_it_on_its_own_operation(serve, op, reproduces):
    plan = serve("unscoped-get")
    schedule = Schedule(plan, 1)
    findings = {
        "a:tenant-leak": tally_of(probing(schedule, "get")),
        "b:tenant-leak": tally_of(probing(schedule, op)),
    }
    findings["a:tenant-leak"].ops = {"get": 1, "search": 1}
    files, _ = confirmed(plan, schedule, findings, concurrency=1)
    own = files["b:tenant-leak"]
    assert (own.fingerprint, own.steps[own.shows_at].op) == ("b:tenant-leak", op)
    assert (bool(own.reproduces.reproduced), own.shrunk) == (reproduces, reproduces)


def test_anothers_trigger_is_tried_when_a_findings_own_steps_do_not_reproduce(serve):
    plan = serve("shared-object")
    schedule = Schedule(plan, 1)
    findings = first_finding(
        plan, sweep_episodes(schedule, scenario="context-bleed", interleaving="hold") * 2
    )
    ((fingerprint, found),) = findings.items()
    lucky = fingerprint.replace("context-bleed", "tenant-isolation")
    findings[lucky] = tally_of(probing(schedule, "get"))
    findings[lucky].ops = {found.examples[0].evidence.op: 1}
    file = confirmed(plan, schedule, findings, concurrency=1)[0][lucky]
    assert (file.fingerprint, file.shrunk, file.reproduces.rate) == (lucky, True, 1)
    assert "held" in {step.timing for step in file.steps}


def test_the_file_shows_an_operation_that_the_plan_does_not_accept(serve):
    name = "tenant-isolation:tenant-leak"
    plan = replace(
        serve("no-tenant-filter", "unscoped-get"),
        known=(Known(fingerprint=name, reason="old", ops=("search",)),),
    )
    schedule = Schedule(plan, 1)
    findings = {name: tally_of(probing(schedule, "search"), probing(schedule, "get"))}
    file = confirmed(plan, schedule, findings)[0][name]
    assert (file.steps[file.shows_at].op, file.shrunk) == ("get", True)


def test_by_default_every_finding_is_replayed_however_little_time_shrinking_has(serve, monkeypatch):
    monkeypatch.setattr("tenantbleed.replay.confirming._BASE_SECONDS", 0.0)
    monkeypatch.setattr("tenantbleed.replay.confirming._SECONDS_EACH", 0.0)
    plan = serve("no-tenant-filter", "unscoped-get")
    schedule = Schedule(plan, 1)
    findings = {f"{op}:tenant-leak": tally_of(probing(schedule, op)) for op in ("get", "search")}
    files, _ = confirmed(plan, schedule, findings, seconds=None)
    assert [(file.has_failed, file.shrunk) for file in files.values()] == [(True, False)] * 2


def test_every_code_has_a_turn_before_any_has_two():
    names = ["a:session-leak", "a:tenant-leak", "b:tenant-leak", "a:user-leak"]
    expected = ["a:tenant-leak", "a:user-leak", "a:session-leak", "b:tenant-leak"]
    assert in_turn({name: tally_of() for name in names}) == expected


def test_time_is_bounded_even_if_the_service_never_answers(serve, monkeypatch):
    monkeypatch.setattr("tenantbleed.replay.episodes._CLEANUP_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        plan = serve(url=f"http://127.0.0.1:{deaf.getsockname()[1]}", reset=False)
        schedule, noted = Schedule(plan, 1), AsyncMock()
        findings = {"tenant-isolation:tenant-leak": tally_of(first_probe(schedule.episode(0)))}
        files, left = confirmed(plan, schedule, findings, seconds=0.3, on_attempt=noted)
    assert files["tenant-isolation:tenant-leak"].reproduces is None
    assert [leftover.serial for leftover in left] == [noted.await_args_list[0].args[0].serial]


def test_lasting_damage_is_not_mistaken_for_a_simpler_cause(serve):
    plan = serve("dirty-connection", reset=False)
    schedule = Schedule(plan, 1)
    episodes = sweep_episodes(schedule, scenario="context-bleed", disturbance="abort")
    findings = first_finding(plan, episodes * 2)
    ((fingerprint, tally),) = findings.items()
    original = compose(fingerprint, tally.examples[0], schedule)
    result = shrink_file(plan, original, 60)
    assert "plain control" in result.stopped
    assert result.file is None or any(step.disturbance == "abort" for step in result.file.steps)
    assert replay_file(plan, original, 1).exit_code == 1


def one_listing_for_all(handler):
    """The first listing is kept for ever."""
    kept = []

    async def relay(request, caller):
        if (request.method, request.path) != ("GET", "/v1/memories"):
            return await handler(request, caller)
        if not kept:
            kept.append(await handler(request, caller))
        return kept[0]

    return relay


def test_a_cache_that_the_control_sets_off_is_not_taken_for_damage(serve, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(app, "parts_for", lambda _: Parts(relays=(one_listing_for_all,)))
        plan, restarted = serve(reset=False), serve(reset=False)
    schedule = Schedule(plan, 1)
    findings = first_finding(
        plan, sweep_episodes(schedule, scenario="tenant-isolation", interleaving="turns")
    )
    (file,) = confirmed(restarted, schedule, findings)[0].values()
    assert [step.op for step in file.steps] == ["write", "list", "list", "delete"]
    assert (file.shrunk, file.primed, file.reproduces.rate) == (True, True, 1)
    assert replay_file(serve(), file, 2).exit_code == 0
