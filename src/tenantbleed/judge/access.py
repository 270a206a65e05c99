"""Login, set-up and teardown replies as histories, so that they are judged like any other."""

from functools import lru_cache
from time import perf_counter

from tenantbleed.judge.evidence import excerpts
from tenantbleed.judge.scanner import Scanner
from tenantbleed.model.episodes import NO_SESSION, Episode, Principal, Step
from tenantbleed.model.history import Event, History
from tenantbleed.model.reply import Reply
from tenantbleed.plan.abilities import Abilities
from tenantbleed.schedule.lookalikes import pairs
from tenantbleed.schedule.naming import Names
from tenantbleed.schedule.population import SPARE_USERS, Population


class AccessJudge:
    def __init__(self, abilities: Abilities, names: Names, scanner: Scanner) -> None:
        self._identities, self._names, self._scanner = abilities.plan.identities, names, scanner
        self._population = Population(abilities)
        self._principal = lru_cache(maxsize=1024)(self._find_principal)

    def history(self, label: str, actor: tuple[str, str], reply: Reply) -> History | None:
        """None if the reply holds no one else's marker."""
        texts = reply.texts()
        marks = self._scanner.marks_in_all(texts)
        me = self._principal(actor) if marks else None
        foreign = [mark for mark in marks if me and (mark.tenant, mark.user) != (me.tenant, me.user)]
        if me is None or not foreign:
            return None
        now = perf_counter()
        event = Event(0, reply.outcome, reply.problem, now, now, foreign, reply.label, reply.code)
        event.texts = excerpts(self._scanner, texts, foreign[0])
        episode = Episode.of_one(me, "access", steps=[Step(0, label, "nothing")])
        return History(episode, -1, [event], [], set())

    def _find_principal(self, actor: tuple[str, str]) -> Principal | None:
        """The broker knows its users by their ids alone, and markers know them by number."""
        ids, population = self._names.ids, self._population
        spare = 0 if population.accounts else SPARE_USERS
        for tenant, size in enumerate(population.sizes):
            if population.accounts or ids(Principal(tenant, 0), 0)[0] == actor[0]:
                for user in range(size + spare):
                    if ids(Principal(tenant, user), 0)[:2] == actor:
                        return Principal(tenant, user, NO_SESSION)
        lookalikes = () if population.accounts else pairs(self._identities)
        return next(
            (p for pair in lookalikes for p in (pair.left, pair.right) if ids(p, 0)[:2] == actor), None
        )
