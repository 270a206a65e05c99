from itertools import permutations

import anyio
import pytest

from tenantbleed.testing import DeadlockError, FailingOrderError, IsolationScenario, explore, interleaved

pytestmark = pytest.mark.anyio
SCENARIO = IsolationScenario.confusable("a", "b")


async def racy(tenant, step):
    """Leaks only if one tenant fills the cache before the other has begun, and has yet to clear it."""
    own = SCENARIO.fixture(tenant).cache_output
    answer = step.state.get("answer", own)
    await step()
    step.state["answer"] = answer
    await step()
    step.state.pop("answer", None)
    return answer


async def test_explore_finds_what_round_robin_misses_and_the_order_repeats():
    own = {tenant: SCENARIO.fixture(tenant).cache_output for tenant in "ab"}
    assert await interleaved(SCENARIO, racy) == own
    with pytest.raises(FailingOrderError, match="leak to 'b': output holds the cache sentinel") as caught:
        await explore(SCENARIO, racy)
    assert caught.value.order == list("aabbba")
    assert "interleaved(scenario, run, order=['a', 'a', 'b', 'b', 'b', 'a'])" in str(caught.value)
    assert "run again" not in str(caught.value)
    assert (await interleaved(SCENARIO, racy, order=caught.value.order))["b"] == own["a"]


async def test_the_same_code_under_a_lock_passes():
    async def setup():
        return {"lock": anyio.Lock()}

    async def locked(tenant, step):
        async with step.state["lock"]:
            return await racy(tenant, step)

    assert (await explore(SCENARIO, locked, setup=setup)).exhaustive


def logging(turns):
    async def run(tenant, step):
        step.state.append(tenant)
        for _ in range(turns[tenant] - 1):
            await step()
            step.state.append(tenant)

    return run


async def test_every_order_is_tried_once_with_fresh_state():
    seen = []
    result = await explore(
        IsolationScenario.confusable("a", "b", "c"),
        logging({"a": 2, "b": 2, "c": 1}),
        setup=list,
        check=lambda results, log: seen.append(tuple(log)),
        bound=30,
    )
    assert sorted(seen) == sorted(set(permutations("aabbc")))
    assert (result.orders, result.exhaustive) == (30, True)


async def test_samples_past_the_bound_follow_the_seed():
    async def sampled(seed):
        seen = []
        options = {"setup": list, "check": lambda results, log: seen.append(log), "bound": 2, "samples": 6}
        result = await explore(SCENARIO, logging({"a": 4, "b": 4}), seed=seed, **options)
        assert (result.orders, result.exhaustive, result.seed) == (8, False, seed)
        return seen

    assert await sampled(1) == await sampled(1) != await sampled(2)


async def test_a_sampled_failure_is_simplified():
    async def check(results, log):
        return "aba" not in "".join(log)

    with pytest.raises(FailingOrderError, match="check returned False") as caught:
        await explore(SCENARIO, logging({"a": 5, "b": 5}), setup=list, check=check, bound=1)
    assert [each for each in "".join(caught.value.order).split("a") if each] == ["b", "bbbb"]


async def test_a_deadlock_in_one_order_is_a_failing_order():
    async def run(tenant, step):
        async with step.state[tenant == "a"]:
            await step()
            async with step.state[tenant != "a"]:
                pass

    with pytest.raises(FailingOrderError, match="setup=") as caught:
        await explore(SCENARIO, run, setup=lambda: [anyio.Lock(), anyio.Lock()], patience=0.03)
    assert isinstance(caught.value.__cause__, DeadlockError)
    assert caught.value.order == list("abba")


async def test_a_tenant_that_polls_for_another_is_not_starved_into_failing():
    async def run(tenant, step):
        step.state[tenant] = True
        while len(step.state) < 2:
            await step()

    assert (await explore(SCENARIO, run, bound=2, samples=1)).orders == 3


async def test_a_failure_that_does_not_repeat_says_so():
    calls = []

    async def run(tenant, step):
        calls.append(tenant)
        if len(calls) == 3:
            pytest.fail("only once")

    with pytest.raises(FailingOrderError, match=r"(?s)only once.*passed when run again"):
        await explore(SCENARIO, run)
