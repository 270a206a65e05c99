"""Admission, with requests that are answered when the test says so."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tenantbleed.engine.accounting import _note_timeout
from tenantbleed.engine.admission import Admission
from tenantbleed.engine.limiter import Limiter
from tenantbleed.model.problems import Problem
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.loading import load_plan
from tests.support.raw_http import until
from tests.support.service import write_plan

TIMEOUT = 0.5


@pytest.fixture
def admission(tmp_path):
    plan = load_plan(write_plan(tmp_path, "http://127.0.0.1:1"))
    return Admission(
        Abilities(replace(plan, target=replace(plan.target, timeout=TIMEOUT))), Limiter(None, 60)
    )


async def send(admission, surface="search", usual=0.001):
    request = SimpleNamespace(
        op=SimpleNamespace(surface=surface, kind="search"),
        meter=SimpleNamespace(typical=usual),
        outline=SimpleNamespace(is_anonymous=True),
    )
    request.turn = await admission.acquire([request])
    return request


def answer(admission, request, problem=Problem.NONE):
    request.event = SimpleNamespace(outcome="unknown" if problem else "ok", problem=problem)
    admission.note(request, request.event)


def test_requests_beyond_the_width_wait_and_a_cancelled_one_takes_no_room(admission):
    async def main():
        flying = [await send(admission) for _ in range(8)]
        cancelled, waiting = (asyncio.create_task(send(admission)) for _ in range(2))
        await until(lambda: admission.waiting == 2)
        answer(admission, flying[0])
        cancelled.cancel()  # just as it is let in
        await waiting
        assert (admission.in_flight, admission.waiting) == (8, 0)

    asyncio.run(main())


def test_after_a_stall_a_read_goes_alone_and_changes_wait_for_its_answer(admission):
    async def main():
        flying = [await send(admission) for _ in range(8)]
        await until(lambda: admission.is_paused)
        change, read = (asyncio.create_task(send(admission, surface)) for surface in (None, "search"))
        for request in flying:
            answer(admission, request, Problem.TIMEOUT)
        probe = await read
        assert (admission.in_flight, change.done()) == (1, False)
        answer(admission, probe)
        await change
        assert (admission.is_paused, admission.width.stalled_at, admission.width.room(1)) == (False, 8, 4)
        assert admission.loses_replies  # since the very first read was answered

    asyncio.run(main())


def test_a_slow_operation_with_a_timeout_of_its_own_is_no_stall(tmp_path):
    plan = load_plan(write_plan(tmp_path, "http://127.0.0.1:1"))
    ops = plan.ops | {"ask": replace(plan.ops["ask"], timeout=60.0)}
    plan = replace(plan, ops=ops, target=replace(plan.target, timeout=0.1))
    admission = Admission(Abilities(plan), Limiter(None, 60))

    async def main():
        flying = [await send(admission, usual=1.0) for _ in range(8)]
        await asyncio.sleep(0.3)
        assert not any(request.turn.met_stall for request in flying)

    asyncio.run(main())


def test_silence_while_this_process_was_held_up_is_no_stall(admission):
    async def main():
        flying = [await send(admission) for _ in range(8)]
        time.sleep(TIMEOUT)
        await asyncio.sleep(0.01)
        assert not any(request.turn.met_stall for request in flying)

    asyncio.run(main())


@pytest.mark.parametrize("left_wide", [True, False])
def test_replies_lost_in_a_wide_sweep_rest_no_operation_once_it_has_narrowed(admission, left_wide):
    meter = SimpleNamespace(typical=0.001, timeouts=0, rest_until=0.0)
    exchange = SimpleNamespace(session=SimpleNamespace(admission=admission), is_pooled=False, unanswered=0)

    async def main():
        admission.is_wide = left_wide
        flying = [await send(admission) for _ in range(3)]
        admission.is_wide = False
        for request in flying:
            request.meter, request.in_overlap, request.reply = meter, False, SimpleNamespace(ended_at=1.0)
            _note_timeout(exchange, request, TIMEOUT)

    asyncio.run(main())
    assert (bool(meter.rest_until), admission.loses_replies) == (not left_wide, left_wide)
