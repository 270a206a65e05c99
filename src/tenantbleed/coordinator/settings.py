"""A run's final settings, from its plan and flags, and the state that it starts with."""

import secrets
from datetime import UTC, datetime
from importlib.metadata import version
from math import inf
from typing import Any

import msgspec
from msgspec.structs import replace

from tenantbleed.coordinator.cpus import usable_cpus
from tenantbleed.engine.ceiling import most_workers
from tenantbleed.model.brief import Brief, NearTwinBrief
from tenantbleed.model.errors import UsageError
from tenantbleed.model.findings import split_fingerprint
from tenantbleed.model.recovery import Recovery
from tenantbleed.model.run_state import STATE_FORMAT, RunState
from tenantbleed.plan.schema import Load, Plan, Stage
from tenantbleed.plan.warnings import NearTwins, near_twins, plan_warnings
from tenantbleed.report.route_listing import routes_by_op, routes_to_cover
from tenantbleed.scenarios.catalogue import KINDS
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.spending import can_afford_lasting_records
from tenantbleed.schedule.naming import Names, namespace_from

_LIGHT_SECONDS, _LIGHT_CONCURRENCY = 3.0, 8
_SECONDS, _CONCURRENCY, _OPEN_CONCURRENCY = 10.0, 16, 512
_MOST_DEFAULT_WORKERS = 8
_MOST_NEAR_TWINS = 1000
_IN_FLIGHT_PER_WORKER, _RATE_PER_WORKER = 32, 4000


def settle(load: Load, flags: dict[str, Any]) -> Load:
    """Flags win over the plan; a flag that shapes the load also sets its stages aside."""
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    if given.keys() & {"rate", "duration"} or ("concurrency" in given and not _is_open(load.stages)):
        given["stages"] = ()
    load = replace(load, **given)
    unbounded = load.duration is None and load.episodes is None and load.max_requests is None
    if unbounded and not load.stages:
        if load.rate is None and load.concurrency is None:
            load = replace(load, duration=_LIGHT_SECONDS, concurrency=_LIGHT_CONCURRENCY)
        else:
            load = replace(load, duration=_SECONDS)
    rate = max([load.rate or 0, *(stage.rate or 0 for stage in load.stages)])
    closed = max([0, *(stage.concurrency or 0 for stage in load.stages)])
    concurrency = max(closed, load.concurrency or (_OPEN_CONCURRENCY if rate else closed or _CONCURRENCY))
    needed = rate / _RATE_PER_WORKER if rate else concurrency / _IN_FLIGHT_PER_WORKER
    workers = load.workers or max(1, min(int(needed), int(usable_cpus()) // 2, _MOST_DEFAULT_WORKERS))
    if load.max_rate:
        workers = min(workers, most_workers(load.max_rate))
    seed = secrets.randbelow(1 << 32) if load.seed is None else load.seed
    return replace(load, concurrency=concurrency, workers=min(workers, concurrency), seed=seed)


def is_load_set(load: Load, flags: dict[str, Any]) -> bool:
    """Whether the user chose how hard to press, in the plan or by a flag."""
    return bool(load.rate or load.concurrency or load.stages or flags.get("rate") or flags.get("concurrency"))


def stages_of(load: Load) -> tuple[Stage, ...]:
    if load.stages:
        return load.stages
    duration = inf if load.duration is None else load.duration
    return (Stage(duration=duration, rate=load.rate, concurrency=None if load.rate else load.concurrency),)


def _is_open(stages: tuple[Stage, ...]) -> bool:
    return any(stage.rate is not None for stage in stages)


def target_of(plan: Plan) -> str:
    return plan.target.adapter or plan.target.asgi or plan.target.url


def first_state(plan: Plan, schedule: Schedule) -> RunState:
    load, namespace = plan.load, namespace_from(secrets.token_bytes(16))
    Names(plan.identities, schedule.population, namespace)  # a pattern that no id fits is the plan's error
    for known in plan.known:
        if split_fingerprint(known.fingerprint).code not in KINDS:
            raise UsageError(f"known: {known.fingerprint!r} is no fingerprint. Copy one from report.json.")
    recovery = Recovery(
        namespace=namespace,
        key=secrets.token_hex(16),
        scenarios=list(load.scenarios),
        interleavings=list(load.interleavings),
        disturbances=load.disturbances,
        weights=load.weights,
    )
    started_at = datetime.now(UTC).isoformat(timespec="seconds")
    return RunState(
        format=STATE_FORMAT,
        seed=schedule.seed,
        started_at=started_at,
        brief=_brief(plan, schedule),
        recovery=recovery,
    )


def _brief(plan: Plan, schedule: Schedule) -> Brief:
    load, target, abilities = plan.load, plan.target, schedule.abilities
    shown = ["workers", "duration", "episodes", "rate", "concurrency", "scenarios", "interleavings", "stages"]
    shown += ["resources", "weights", "max_requests", "max_rate", "confirm", "arrivals"]
    settings = {name: getattr(load, name) for name in shown}
    settings |= {"consistency": plan.consistency, "tenants": len(schedule.population.sizes)}
    if load.stages:
        settings["duration"] = sum(stage.duration for stage in load.stages)
    notes = [] if load.disturbances else ["disturbances: they were switched off"]
    notes += schedule.notes()
    if not can_afford_lasting_records(abilities):
        notes.append("records that last the whole run: a budget might not cover their clean-up")
    if not abilities.can_hold:
        carrier = 'transport = "httpx"' if abilities.has_wire else "an adapter"
        notes.append(f"hold: {carrier} cannot keep back a last byte, and its volleys only start together")
    elif not any(op.has_body for op in abilities.ops.values()):
        notes.append("hold: no operation has a body to keep back")
    return Brief(
        tool_version=version("tenantbleed"),
        target=target_of(plan),
        environment=plan.environment,
        settings=msgspec.to_builtins(
            {name: value for name, value in settings.items() if value not in (None, (), {})}
        ),
        scenarios=schedule.briefs(),
        isolates=list(abilities.promised),
        filtered=list(target.filtered),
        surfaces={op.name: op.surface for op in abilities.reads if op.surface},
        absent=list(target.absent),
        unmapped=abilities.unmapped_surfaces,
        sweep_episodes=schedule.sweep_size,
        pass_ratio=load.pass_ratio,
        error_rate_limit=plan.thresholds.error_rate,
        latency_limits=plan.thresholds.latency,
        known={known.fingerprint: known.reason for known in plan.known},
        known_ops={known.fingerprint: list(known.ops) for known in plan.known if known.ops},
        notes=notes,
        warnings=plan_warnings(plan),
        near_twins=[_twin_brief(twins) for twins in near_twins(plan)[:_MOST_NEAR_TWINS]],
        routes=routes_by_op(plan),
        listed_routes=routes_to_cover(abilities),
        routes_limit=plan.thresholds.routes,
    )


def _twin_brief(twins: NearTwins) -> NearTwinBrief:
    depth = 1 if twins.boundary == "tenant" else 2
    first, second = ((account.tenant, account.user)[:depth] for account in (twins.first, twins.second))
    return NearTwinBrief(first, second, str(twins))
