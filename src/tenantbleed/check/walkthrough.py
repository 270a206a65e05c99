"""The order of a check: each resource is written and read, parents first, then changed and deleted."""

import asyncio
from collections.abc import Callable, Collection

from tenantbleed.check.misses import Miss, explain_elsewhere
from tenantbleed.check.outlook import is_further
from tenantbleed.check.record import RecordCheck
from tenantbleed.check.sections import Section
from tenantbleed.check.subscriptions import listen, subscription_episode
from tenantbleed.check.tap import CALLS
from tenantbleed.check.trials import Trials
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import Session
from tenantbleed.plan.abilities import Abilities, ResourceOps

_MOST_LANES = 8
_RESOURCES_FOR_A_LANE = 10  # a small plan stays in one, where a misplaced read can meet every other record


class Walkthrough:
    """In a large plan, resources that share no parent are tried side by side, in lanes."""

    def __init__(self, session: Session, tell: Callable[[Section], None]) -> None:
        self._session, self._tell = session, tell
        self._lanes: dict[Trials, list[RecordCheck]] = {}
        for serial, lane in enumerate(in_lanes(_in_order(session.abilities, session.plan.load.resources))):
            trials = Trials(session, serial)
            self._lanes[trials] = [RecordCheck(trials, each) for each in lane]
        self._runs = [trials.run for trials in self._lanes]  # by serial
        self._finished = False
        self.identity = self._runs[0].binding.identities[0]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for trials, records in self._lanes.items():
                tasks.create_task(self._walk(trials, records))
        self._finished = True

    async def _walk(self, trials: Trials, records: list[RecordCheck]) -> None:
        CALLS.set(trials.calls)
        misses: list[Miss] = []
        for record in records:
            if "write" in record.resource.kinds:
                self._tell(await record.write())
            reads = [op for op in record.resource.kinds.values() if op.surface and not op.listens]
            reads = [op for op in reads if not is_further(self._session.abilities, op)]
            for op in sorted(reads, key=lambda op: op.kind == "ask"):
                outcome = await (record.ask(op) if op.kind == "ask" else record.read(op))
                if isinstance(outcome, Miss):
                    misses.append(outcome)
                else:
                    self._tell(outcome)
        # Only now is there a record of each resource, which a misplaced read may show.
        for miss in misses:
            self._tell(await explain_elsewhere(trials, miss))
        for record in reversed(records):
            if "update" in record.resource.kinds:
                self._tell(await record.update())
            if "delete" in record.resource.kinds:
                self._tell(await record.delete())
        for record in records:
            for op in (op for op in record.resource.kinds.values() if op.listens):
                episode = subscription_episode(self._session.abilities, op, writes=record.was_stored)
                self._runs.append(EpisodeRun(self._session, episode, len(self._runs), Mode.DIRECT))
                self._tell(await listen(self._runs[-1], op, trials.calls))

    async def clean_up(self) -> list[str]:
        """What may be left on the service."""
        # A write whose id was not found leaves a record that only a list or a search can name.
        leftovers = [run.leftover(cut=not self._finished) for run in self._runs]
        remaining = await clean_up(self._session, list(filter(None, leftovers)), alone=True)
        for run in self._runs:
            await run.end_sessions()
        left = [(each.serial, fixture) for each in remaining for fixture in each.fixtures or ()]
        for serial, records in enumerate(self._lanes.values()):
            left += [(serial, record.fixture) for record in records if record.is_undeleted]
        tenant, user, *_ = self.identity
        warnings = []
        for serial, fixture in dict.fromkeys(left):
            binding = self._runs[serial].binding
            kind, title = binding.episode.fixtures[fixture].resource, binding.topic_of(fixture).title
            what = f"A record of `{kind}`" if kind else "A record"
            warnings.append(
                f'{what} with the words "{title}" may remain, for user {user} of tenant {tenant}.'
            )
        return warnings


def _in_order(abilities: Abilities, chosen: Collection[str]) -> list[ResourceOps]:
    names = (each for name in chosen or abilities.resources for each in (*abilities.of(name).parents, name))
    return [abilities.of(name) for name in dict.fromkeys(names) if abilities.of(name).kinds]


def in_lanes(resources: list[ResourceOps]) -> list[list[ResourceOps]]:
    """Each resource is in the same lane as its parents, and after them."""
    family = {each.name: {each.name} for each in resources}
    for each in resources:
        joined = family[each.name].union(*(family[parent] for parent in each.parents))
        family |= dict.fromkeys(joined, joined)
    lanes = [set[str]() for _ in range(min(len(resources) // _RESOURCES_FOR_A_LANE + 1, _MOST_LANES))]
    for names in dict.fromkeys(map(frozenset, family.values())):
        min(lanes, key=len).update(names)
    return [[each for each in resources if each.name in lane] for lane in lanes if lane] or [[]]
