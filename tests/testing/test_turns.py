import asyncio
import socket
import threading
import time
from contextlib import asynccontextmanager

import anyio
import pytest
import trio

from tenantbleed.testing import (
    DeadlockError,
    IsolationScenario,
    MissingTenantContextError,
    current_tenant,
    interleaved,
    tenant_scope,
    turns,
)

pytestmark = pytest.mark.anyio
SCENARIO = IsolationScenario.confusable("a", "b", "c")


async def trace(steps, **options):
    """The tenant of each turn, when each takes the given number of steps."""
    log = []

    async def run(tenant, step):
        log.append(tenant)
        for _ in range(steps[tenant]):
            await step()
            await anyio.lowlevel.checkpoint()
            log.append(tenant)
        return current_tenant().upper()

    assert await interleaved(SCENARIO, run, **options) == {"a": "A", "b": "B", "c": "C"}
    return "".join(log)


async def test_unequal_step_counts_finish_round_robin():
    assert await trace({"a": 1, "b": 0, "c": 3}) == "abcaccc"


async def test_an_order_is_followed_past_finished_tenants_and_then_round_robin():
    assert await trace({"a": 1, "b": 1, "c": 1}, order=["c", "c", "c", "a"]) == "ccabab"
    with pytest.raises(ValueError, match="unknown tenant 'z'"):
        await trace({}, order=["z"])


async def test_child_tasks_inherit_the_tenant_and_may_step():
    seen = []

    async def child(step):
        await step()
        seen.append(current_tenant())

    async def run(tenant, step):
        async with anyio.create_task_group() as group:
            group.start_soon(child, step)
            group.start_soon(child, step)

    await interleaved(SCENARIO, run)
    assert sorted(seen) == list("aabbcc")


def test_scopes_nest_and_end():
    with tenant_scope("a"):
        with tenant_scope("b"):
            assert current_tenant() == "b"
        assert current_tenant() == "a"
    with pytest.raises(MissingTenantContextError):
        current_tenant()


@pytest.mark.parametrize("kind", [KeyError, pytest.fail.Exception])
async def test_an_exception_cancels_the_rest_and_is_raised_as_it_is(kind):
    log = []

    async def run(tenant, step):
        try:
            if tenant == "b":
                raise kind("boom")
            await step()
            log.append(f"{tenant} went on")
        finally:
            if tenant == "a":
                with anyio.CancelScope(shield=True):
                    await step()
            log.append(f"{tenant} ended")

    with pytest.raises(kind, match="boom"):
        await interleaved(SCENARIO, run)
    assert log == ["b ended", "a ended"]


async def test_the_callers_deadline_cancels_every_tenant():
    async def run(tenant, step):
        await step()
        await anyio.sleep_forever()

    with anyio.move_on_after(0.01) as scope:
        await interleaved(SCENARIO, run)
    assert scope.cancelled_caught


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_stray_cancellation_is_an_error(anyio_backend):
    async def run(tenant, step):
        await step()
        raise asyncio.CancelledError

    with pytest.raises(RuntimeError, match="without a result"):
        await interleaved(SCENARIO, run)


@pytest.mark.parametrize("native", [True, False])
async def test_a_lock_held_across_a_step_is_waited_out_at_once(anyio_backend, native):
    lock = ({"asyncio": asyncio, "trio": trio}[anyio_backend] if native else anyio).Lock()
    log = []

    @asynccontextmanager
    async def transaction():
        async with lock:
            yield

    async def run(tenant, step):
        async with transaction():
            log.append(tenant)
            await step()
            log.append(tenant)

    await interleaved(SCENARIO, run, patience=1000, timeout=20)
    assert "".join(log) == "aabbcc"


async def test_waiting_for_a_tenant_that_can_go_on_is_no_deadlock():
    loaded = anyio.Event()

    async def run(tenant, step):
        if tenant == "c":
            loaded.set()
        await loaded.wait()
        return tenant

    assert list(await interleaved(SCENARIO, run, patience=0.05)) == ["a", "b", "c"]


async def test_a_deadlock_is_reported_with_where_each_tenant_waits():
    locks = [anyio.Lock(), anyio.Lock()]

    async def run(tenant, step):
        if tenant == "c":
            await anyio.sleep_forever()
        async with locks[tenant == "a"]:
            await step()
            await locks[tenant != "a"].acquire()

    with pytest.raises(DeadlockError, match=r"(?s)('[abc]' waits at \S*test_turns.py:\d+ in run.*){3}order="):
        await interleaved(SCENARIO, run, patience=0.03)


async def sleep_in_a_child(seconds):
    async with anyio.create_task_group() as group:
        group.start_soon(anyio.sleep, seconds)


async def sleep_in_a_thread(seconds):
    await anyio.to_thread.run_sync(time.sleep, seconds)


async def read_a_late_reply(seconds):
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with await anyio.connect_tcp(*server.getsockname()) as stream:
            with server.accept()[0] as peer:
                threading.Timer(seconds, peer.send, [b"!"]).start()
                await stream.receive()


@pytest.mark.parametrize("work", [anyio.sleep, sleep_in_a_child, sleep_in_a_thread, read_a_late_reply])
async def test_a_slow_step_keeps_its_turn(work):
    log = []

    async def run(tenant, step):
        if tenant == "a":
            await work(0.08)
        log.append(tenant)

    await interleaved(SCENARIO, run, patience=0.02)
    assert log == ["a", "b", "c"]


async def test_endless_turns_and_endless_steps_are_stopped(monkeypatch):
    async def poll(tenant, step):
        while True:
            await anyio.sleep(0.001)

    with pytest.raises(TimeoutError, match="still going"):
        await interleaved(SCENARIO, poll, timeout=0.02)
    monkeypatch.setattr(turns, "_MOST_TURNS", 20)
    with pytest.raises(TimeoutError, match="after 20 turns"):
        await trace(dict.fromkeys("abc", 10**9))


async def test_misuse_is_named():
    with pytest.raises(TypeError, match="must be an async function"):
        await interleaved(SCENARIO, lambda tenant, step: None)
    with pytest.raises(ValueError, match="patience"):
        await trace({}, patience=0)
