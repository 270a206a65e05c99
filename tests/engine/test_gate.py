import asyncio
import random

import pytest

from tenantbleed.engine.gate import Gate, Passage, SweepGates
from tenantbleed.schedule.quiet import Quiet, affordable_quiet

WIDTH = 3


async def spin(times=5):
    for _ in range(times):
        await asyncio.sleep(0)


@pytest.mark.parametrize("cancelling", [False, True])
@pytest.mark.parametrize("quiet", list(Quiet))
@pytest.mark.parametrize("seed", range(10))
def test_an_episode_gets_the_quiet_that_it_asks_for_and_all_get_through(seed, quiet, cancelling):
    rng, gates, inside, crowds, beside_a_race = random.Random(seed), SweepGates(), {}, set(), set()
    gates.width, gates.quiet = WIDTH, quiet

    async def work(name, needs):
        inside[name] = needs
        try:
            for _ in range(rng.randrange(1, 5)):
                assert len(inside) <= (1 if Quiet.ALL in inside.values() else WIDTH)
                if needs is Quiet.RESOURCE:
                    assert [other for other in inside if other % 3 == name % 3] == [name]
                    beside_a_race.add(len(inside) - 1)
                crowds.add(len(inside))
                await asyncio.sleep(0)
        finally:
            del inside[name]

    async def episode(name):
        passage = Passage(gates, str(name % 3), Quiet.ALL if name % 10 == 9 else Quiet.NONE)
        await passage.enter()
        try:
            await work(name, Quiet.NONE)
            for is_quiet in (True, False) if rng.random() < 0.5 else ():
                needs = Quiet.NONE if not is_quiet else Quiet.ALL if name % 10 == 9 else quiet
                await passage.before(is_quiet=is_quiet)
                await work(name, needs)
                passage.leave()
                await spin(rng.randrange(3))
                await passage.enter(urgent=True)
                await work(name, needs)
        finally:
            passage.leave()

    async def main():
        tasks = [asyncio.create_task(episode(name)) for name in range(60)]
        for task in tasks[::2] if cancelling else ():
            await spin(rng.randrange(1, 8))
            task.cancel()
        ends = await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 20)
        assert not [end for end in ends if isinstance(end, Exception)]
        # The gates end as they began: they have room for exactly their width.
        entries = [asyncio.create_task(Passage(gates, str(n % 3)).enter()) for n in range(WIDTH + 1)]
        await spin()
        assert [entry.done() for entry in entries] == [True] * WIDTH + [False]

    asyncio.run(main())
    assert WIDTH in crowds
    assert any(beside_a_race) == (quiet is Quiet.RESOURCE)


@pytest.mark.parametrize(
    ("seconds", "quiet"),
    [
        ([40], Quiet.ALL),
        ([3] * 4, Quiet.ALL),
        ([10] * 25, Quiet.RESOURCE),
        ([90] * 25, Quiet.RESOURCE),
        ([900], Quiet.NONE),
    ],
)
def test_races_get_as_much_quiet_as_there_is_time_for(seconds, quiet):
    assert affordable_quiet(seconds, 8) is quiet


def test_newcomers_do_not_overtake_one_that_waits_to_be_alone():
    async def main():
        gate = Gate(lambda: WIDTH)
        await gate.enter(alone=False)
        alone, later = (asyncio.create_task(gate.enter(alone=wish)) for wish in (True, False))
        for expected in [(False, False), (True, False), (True, True)]:
            await spin()
            assert (alone.done(), later.done()) == expected
            gate.leave()

    asyncio.run(main())
