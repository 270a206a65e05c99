"""Opens the broker, the callers and the target, and holds what all of one process's episodes share."""

import secrets
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple

from tenantbleed.engine.access.broker import Broker
from tenantbleed.engine.access.callers import Callers
from tenantbleed.engine.access.messages import AccessCall, Grantor, Made
from tenantbleed.engine.admission import Admission
from tenantbleed.engine.ceiling import HANDOVER
from tenantbleed.engine.embedder import Embedder
from tenantbleed.engine.gate import Gate
from tenantbleed.engine.limiter import Limiter
from tenantbleed.engine.meter import Meter
from tenantbleed.engine.recheck_memory import RecheckMemory
from tenantbleed.engine.safety import Safety
from tenantbleed.engine.shapes import KnownShapes
from tenantbleed.judge.access import AccessJudge
from tenantbleed.judge.causality import Causes
from tenantbleed.judge.evidence import ExampleMaker, count_of
from tenantbleed.judge.leaks import leaks_in_extra
from tenantbleed.judge.replies import Learnt
from tenantbleed.judge.scanner import Scanner
from tenantbleed.model.history import History
from tenantbleed.model.markers import Mint
from tenantbleed.model.secrets import Secrets
from tenantbleed.model.tally import Tally, count
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.schema import Plan
from tenantbleed.schedule.naming import Names, namespace_from
from tenantbleed.schedule.population import Population
from tenantbleed.targets.opening import open_target
from tenantbleed.targets.protocol import Channel, Target
from tenantbleed.targets.transport import Transport

ACCESS = "access"  # logins and set-up are counted as an operation of this name
_MOST_IDLE = 8192
_SLOWED = "the service throttled some requests, so the rest went slower: set --max-rate"


class RunKeys(NamedTuple):
    namespace: str  # starts every generated id
    key: str  # tags every marker

    @classmethod
    def fresh(cls) -> "RunKeys":
        return cls(namespace_from(secrets.token_bytes(16)), secrets.token_hex(16))


class Context:
    """What it takes to name a run's callers and judge their replies. The coordinator has one too."""

    def __init__(self, plan: Plan, keys: RunKeys) -> None:
        self.plan, self.keys, self.abilities = plan, keys, Abilities(plan)
        self.population = Population(self.abilities)
        self.names = Names(plan.identities, self.population, keys.namespace)
        self.mint = Mint(keys.key.encode())
        self.scanner = Scanner(self.mint)
        self.secrets = Secrets(plan.secrets)
        self.limiter = Limiter(plan.load.max_rate, plan.target.max_retry_after)
        self.examples = ExampleMaker(self.names, self.mint, self.secrets, plan.evidence.raw)
        # Is given each reply that holds another's marker and is no step of an episode.
        self.on_extra_reply: Callable[[History], object] = lambda _: None
        self.on_access: Callable[[AccessCall], None] = lambda _: None
        self._access_judge = AccessJudge(self.abilities, self.names, self.scanner)

    def open_broker(
        self, on_made: Callable[[Made], None] | None = None, restored: Iterable[Made] = ()
    ) -> Broker:
        namespace = self.keys.namespace
        return Broker(
            self.plan,
            namespace,
            self.secrets,
            on_made=on_made,
            on_request=self._hear,
            restored=restored,
            limiter=self.limiter,
        )

    def findings_in(self, extra: History, at: float) -> Tally:
        """For where no worker is there to count them."""
        tally = Tally()
        for violation in leaks_in_extra(self.abilities, extra):
            finding = tally.findings[violation.fingerprint] = count_of(violation, at)
            finding.examples.append(self.examples.example(violation, extra, at, violation.owner))
        return tally

    def _hear(self, call: AccessCall) -> None:
        self.on_access(call)
        if call.reply and (history := self._access_judge.history(call.label, call.actor, call.reply)):
            self.on_extra_reply(history)


class Session(Context):
    def __init__(
        self, plan: Plan, keys: RunKeys, target: Target, grantor: Grantor | None, restored: Iterable[Made]
    ) -> None:
        super().__init__(plan, keys)
        self.target, self.embedder, self.meter = target, Embedder(plan), Meter()
        self.broker = self.open_broker(
            restored=restored
        )  # never used by a worker, which asks its coordinator
        self.callers = Callers(
            plan, keys.namespace, grantor or self.broker, self.secrets, self._hear, self.limiter
        )
        self.admission = Admission(self.abilities, self.limiter)
        self.attempts = plan.consistency.attempts
        self.most_polls = 1  # that any control has needed
        self.authenticated: set[tuple[str, str]] = set()  # tenants and users whose credentials have worked
        self.learnt = Learnt()
        self.causes = Causes()
        self.rechecks = RecheckMemory()
        self.safety = Safety(self.abilities)
        self.hooks = Gate(lambda: sys.maxsize)  # keeps an episode with hooks apart from other lifecycle ones
        self.stopping = False  # episodes skip to their clean-up
        self.failed_teardowns: list[str] = []
        self.shapes = KnownShapes(self.abilities)
        self._idle: list[Channel] = []
        self._access_counted = 0

    def idle_channel(self) -> Channel | None:
        while self._idle:
            channel = self._idle.pop()
            if channel.usable:
                return channel
            channel.close()
        return None

    def put_back(self, channel: Channel) -> None:
        if channel.usable and len(self._idle) < _MOST_IDLE:
            self._idle.append(channel)
        else:
            channel.close()

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def count_access(self) -> None:
        """Add the session set-up requests that the callers sent for themselves."""
        new, self._access_counted = self.callers.requests - self._access_counted, self.callers.requests
        self.meter.ops[ACCESS].requests += new
        self.meter.sent += new
        self.meter.unplanned += new


@asynccontextmanager
async def open_session(
    plan: Plan,
    keys: RunKeys | None = None,
    *,
    grantor: Grantor | None = None,
    restored: Iterable[Made] = (),
    wrap: Callable[[Transport], Transport] = lambda same: same,
) -> AsyncIterator[Session]:
    """Without a `grantor`, the session logs in and sets up for itself, and tears down as it closes."""
    session = Session(plan, keys or RunKeys.fresh(), await open_target(plan, wrap), grantor, restored)
    if plan.load.max_rate:  # it may be taking the place of a lost worker, or of an earlier command
        session.limiter.wait_first(HANDOVER)
    try:
        yield session
    finally:
        session.close_idle()
        if session.limiter.backoff.throttled:
            count(session.meter.tally.warnings, _SLOWED)
        try:
            session.failed_teardowns = await session.broker.teardown()
        finally:
            for part in (session.callers, session.broker, session.embedder, session.target):
                await part.aclose()
