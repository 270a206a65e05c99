"""Small histories, written out step by step for the judge."""

from functools import cache

from tenantbleed.model.episodes import Episode, Fixture, Principal, Step
from tenantbleed.model.history import Event, Excerpt, History
from tenantbleed.model.markers import FIXTURE, Mark
from tenantbleed.model.problems import Problem
from tenantbleed.plan.abilities import Abilities
from tenantbleed.scenarios.verdict import judge
from tenantbleed.targets.http.statuses import meaning_of
from tests.support.plan_shapes import plan_of

SERIAL = 7
OWNER = Principal(0, 0)
OTHER_TENANT, COLLEAGUE, OTHER_SESSION = Principal(1, 0, 2), Principal(0, 1, 2), Principal(0, 0, 2)

_NO_ERROR = {200: ("ok", Problem.NONE), 0: ("unknown", Problem.TIMEOUT)}
_usual_plan = cache(plan_of)


class Story:
    """Actor 0 owns fixture 0, and actor 1 is its neighbour. Each reply takes half of one tick."""

    def __init__(self, neighbour=OTHER_TENANT, *, plan=None, owner=OWNER, scenario="test", **fixture):
        self.abilities = Abilities(plan or _usual_plan())
        self.episode = Episode(
            number=SERIAL,
            scenario=scenario,
            phase="sweep",
            interleaving="turns",
            cast=(owner, neighbour),
            fixtures=(Fixture(0, **fixture), Fixture(0, topic=1)),
            steps=(),
        )
        self.history = History(self.episode, SERIAL, [], [], set())
        scoped = fixture.get("scope") == "session"
        self.mark = Mark(FIXTURE, scoped, owner.tenant, owner.user, owner.session, owner.lookalike, SERIAL, 0)

    def step(self, actor, op, expect, *replies, fixture=0, **details):
        """A reply is a status, or the fields of an event. With none, the step gets a plain 200."""
        for reply in replies or [200]:
            fields = {"status": 200, "marks": []} | (reply if isinstance(reply, dict) else {"status": reply})
            status, tick = fields.pop("status"), len(self.history.events)
            outcome, problem = _NO_ERROR.get(status) or meaning_of(status, (403, 404))
            fields = {"outcome": outcome, "problem": problem, "label": f"status {status}"} | fields
            fields = {"started": tick, "ended": tick + 0.5} | fields
            event = Event(step=len(self.episode.steps), **fields)
            event.texts = [Excerpt(b"")] if event.marks else None
            self.history.events.append(event)
        self.episode.steps += (Step(actor, op, expect, fixture, **details),)
        return self

    def stored(self, *reads, **details):
        """The owner writes the fixture and finds it with each of these reads."""
        self.step(0, "write", "store", carries=0, **details)
        for op in reads:
            self.step(0, op, "find", {"found": True, "size": 1}, **details)
        return self

    def judged(self):
        return judge(self.abilities, self.history)

    @property
    def verdict(self):
        return self.judged().verdict

    @property
    def fingerprints(self):
        return [violation.fingerprint for violation in self.judged().violations]
