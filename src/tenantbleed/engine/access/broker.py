"""The one place that logs users in and sets up what they need, however many workers ask."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import anyio

from tenantbleed.engine.access.logins import CachedFailure, Login, Logins, may_lack_account
from tenantbleed.engine.access.messages import AccessCall, Grant, Made
from tenantbleed.engine.access.needs import Needs, captured_by, required_by
from tenantbleed.engine.access.requests import AccessSender
from tenantbleed.engine.limiter import Limiter
from tenantbleed.model.errors import AccessError
from tenantbleed.model.problems import BUSY, SERVER_FAULTS, UNANSWERED, Problem
from tenantbleed.model.secrets import Secrets
from tenantbleed.plan.abilities import window_of
from tenantbleed.plan.placeholders import names_of
from tenantbleed.plan.schema import Plan, RequestSpec
from tenantbleed.records.ids import may_be_reissued

_Level = Literal["run", "tenant", "user"]
_LEVELS: tuple[_Level, ...] = ("run", "tenant", "user")
_FAILURES_TO_PAUSE = 3
_UNANSWERED_TO_GIVE_UP = 16
_TEARDOWNS_AT_ONCE = 8
_LONGEST_ID, _MOST_IDS_NAMED = 100, 50
_UNPROVEN = "was not sent, since nothing shows that the database is the one that was set up."
_CONTENDED = BUSY | SERVER_FAULTS | {Problem.CONFLICT}


@dataclass(slots=True)
class _Scope:
    """The run, one tenant or one user, and how far its set-up has come."""

    level: _Level
    actor: tuple[str, str] | None = None  # who set it up; None while there is nothing to tear down
    steps: int = 0
    is_restored: bool = False
    captures: dict[str, Any] = field(default_factory=dict)
    jar: dict[str, str] = field(default_factory=dict)
    lost: list[int] = field(default_factory=list)  # steps done before a crash whose captures were not stored
    duplicates: dict[str, Any] = field(default_factory=dict)  # new values from repeating those
    failure: CachedFailure = field(default_factory=CachedFailure)
    lock: anyio.Lock = field(default_factory=anyio.Lock)


class Broker:
    """Runs on trio or asyncio. `restored` has the notes that an earlier broker gave to `on_made`."""

    def __init__(
        self,
        plan: Plan,
        run: str,
        secrets: Secrets,
        *,
        on_made: Callable[[Made], None] | None = None,
        on_request: Callable[[AccessCall], None] | None = None,
        restored: Iterable[Made] = (),
        limiter: Limiter | None = None,
    ) -> None:
        self._plan, self._run, self.on_made = plan, run, on_made
        self._accounts = {(each.tenant, each.user): each.columns for each in plan.identities.accounts}
        self.secrets = secrets
        self._needs = Needs(plan)
        self._sender = AccessSender(plan, self._needs, self.secrets.update, on_request, limiter)
        self._logins = Logins(plan, plan.auth, self._needs, self._sender) if plan.auth else None
        self._levels = [level for level in _LEVELS if plan.setup.get(level) or plan.teardown.get(level)]
        self._scopes: dict[tuple[str, ...], _Scope] = {}
        self._before_login: set[str] = set()  # labels of the steps that logins were seen to wait for
        self._has_granted = False
        self._first_grant_lock = anyio.Lock()
        self._failed_actors: set[tuple[str, str]] = set()
        self._pause = CachedFailure()
        self._unanswered = 0
        self.is_elsewhere = False  # the restored notes are those of a service at another address
        self.is_same_database = True  # as when it was set up, so a counter's ids still name what they did
        self.spared: tuple[str, str] | None = None  # a user who is not torn down yet, nor its tenant
        for note in restored:
            self._restore(note)

    @property
    def requests(self) -> int:
        return self._sender.requests

    @property
    def tears_down_by_ids(self) -> bool:
        captured = captured_by(step for steps in self._plan.setup.values() for step in steps)
        return any(required_by(step) & captured for at in _LEVELS for step in self._plan.teardown.get(at, ()))

    @property
    def has_guessable_ids(self) -> bool:
        """Whether a teardown would send an id that another database may have given to something else."""
        return any(map(self._guessable, self._scopes.values()))

    async def grant(self, tenant: str, user: str, stale: int | None = None, provision: bool = True) -> Grant:
        """Set up and log in as needed. `stale` is a generation that met a 401 or is due."""
        actor = (tenant, user)
        if provision and not self._has_granted:
            # One at a time until one works, so that a wrong plan costs a few logins, not one a user.
            async with self._first_grant_lock:
                if not self._has_granted:
                    return await self._try_first(actor, stale)
        return await self._grant(actor, stale, provision)

    async def teardown(self) -> list[str]:
        """Tear down users, then tenants, then the run. Gives what failed; a second call tries those again."""
        failures: list[str] = []
        self._unanswered = 0

        async def drain(queue: list[_Scope], again: list[_Scope] | None) -> None:
            while queue:
                problems, contended = await self._tear_down(scope := queue.pop())
                if contended and again is not None:
                    again.append(scope)
                else:
                    failures.extend(problems)

        for level in reversed(self._levels):
            queue = [scope for scope in self._scopes.values() if scope.level == level and scope.actor]
            spared = self._chain(self.spared) if self.spared else []
            queue = [scope for scope in queue if not any(scope is each for each in spared)]
            if self.is_elsewhere:  # their saved ids may name anything at another address
                failures += [
                    f"{level} teardown was not sent" for s in queue[:1] if self._plan.teardown.get(level)
                ]
                queue = [scope for scope in queue if not scope.is_restored]
            if not self.is_same_database and (ids := [id_ for s in queue for id_ in self._guessable(s)]):
                named = ", ".join(list(dict.fromkeys(ids))[:_MOST_IDS_NAMED])
                failures.append(f"{level} teardown {_UNPROVEN} If it is, remove these by hand: {named}")
                queue = [scope for scope in queue if not self._guessable(scope)]
            again: list[_Scope] = []
            async with anyio.create_task_group() as group:
                for _ in range(_TEARDOWNS_AT_ONCE):
                    group.start_soon(drain, queue, again if len(queue) > 1 else None)
            await drain(again, None)  # some services cannot drop two things at once
        return failures

    async def aclose(self) -> None:
        await self._sender.aclose()

    async def reinstate(self, tenant: str, user: str, anew: bool = False) -> None:
        """Set a revoked user up again, and have its next grant log in anew.

        A step whose capture the teardown needs is not repeated, as it would make a second of something.
        With `anew` the user is torn down, or AccessError raised, and its next grant makes another.
        """
        actor = (tenant, user)
        await (self._remove_user if anew else self._set_up_again)(self._scope("user", actor), actor)
        if self._logins:
            self._logins.expire(self._values(actor))

    async def _remove_user(self, scope: _Scope, actor: tuple[str, str]) -> None:
        async with scope.lock:
            problems = (await self._tear_down(scope))[0] if scope.actor else []
        if problems:
            raise AccessError(problems[0])
        await anyio.sleep(window_of(self._plan))
        del self._scopes[actor]

    async def _set_up_again(self, scope: _Scope, actor: tuple[str, str]) -> None:
        needed = {name for step in self._plan.teardown.get("user", ()) for name in required_by(step)}
        async with scope.lock:
            for index, step in enumerate(self._steps(scope)):
                if needed.isdisjoint(step.capture):
                    with suppress(AccessError):  # what it makes may still be there
                        scope.captures |= await self._set_up_step(scope, index, actor, [])
            scope.failure = CachedFailure()

    async def _try_first(self, actor: tuple[str, str], stale: int | None) -> Grant:
        self._pause.check()
        try:
            grant = await self._grant(actor, stale, provision=True)
        except AccessError as error:
            if actor not in self._failed_actors:
                self._failed_actors.add(actor)
                if len(self._failed_actors) >= _FAILURES_TO_PAUSE:
                    self._pause.note(error)
            raise
        self._has_granted = True
        return grant

    async def _grant(self, actor: tuple[str, str], stale: int | None, provision: bool) -> Grant:
        anonymous: list[str] = []
        if provision:
            await self._recover(actor, self._needs.by_caller)
            for level in self._levels:
                await self._set_up(self._scope(level, actor), actor, anonymous)
        values = self._values(actor)
        login = await self._logins.ensure(values, stale) if self._logins else None
        self._before_login.update(anonymous)
        own = self._scopes.get(actor)
        jar = (own.jar if own else {}) | (login.jar if login else {})
        values = self._needs.following(values | (login.captures if login else {}), jar)
        return Grant(
            {name: value for name, value in values.items() if name not in ("tenant", "user", "run")},
            jar if self._plan.target.cookies else None,
            login.generation if login else 0,
            login.renew_in() if login else None,
        )

    def _scope(self, level: _Level, actor: tuple[str, str]) -> _Scope:
        key = actor[: _LEVELS.index(level)]
        return self._scopes.get(key) or self._scopes.setdefault(key, _Scope(level))

    def _chain(self, actor: tuple[str, str]) -> list[_Scope]:
        return [self._scopes[key] for key in ((), actor[:1], actor) if key in self._scopes]

    def _values(self, actor: tuple[str, str]) -> dict[str, Any]:
        values: dict[str, Any] = dict(self._accounts.get(actor, {}))
        for scope in self._chain(actor):
            values |= scope.captures
        return values | {"tenant": actor[0], "user": actor[1], "run": self._run}

    def _steps(self, scope: _Scope) -> tuple[RequestSpec, ...]:
        return self._plan.setup.get(scope.level, ())

    async def _set_up(self, scope: _Scope, actor: tuple[str, str], anonymous: list[str]) -> None:
        steps = self._steps(scope)
        async with scope.lock:
            scope.failure.check()
            while scope.steps < len(steps):
                scope.captures |= await self._set_up_step(scope, scope.steps, actor, anonymous)
                scope.steps += 1
                self._note(scope, actor)
            if not scope.actor:
                self._note(scope, actor)
            expected = captured_by(steps) - captured_by(steps[index] for index in scope.lost)
            try:
                self._sender.expect(f"setup.{scope.level}", expected, scope.captures)
            except AccessError as error:
                scope.failure.note(error)
                raise

    def _note(self, scope: _Scope, actor: tuple[str, str]) -> None:
        scope.actor = scope.actor or actor
        if self.on_made:
            steps = None if scope.steps == len(self._steps(scope)) else scope.steps
            captures = self._needs.storable(scope.captures, self.secrets)
            self.on_made(Made(scope.level, *scope.actor, captures, steps))

    async def _set_up_step(
        self, scope: _Scope, index: int, actor: tuple[str, str], anonymous: list[str]
    ) -> dict[str, Any]:
        """Logs in first if the step names the login, or inherits it and logging in is already possible."""
        label, step = f"setup.{scope.level}[{index}]", self._steps(scope)[index]
        login = refusal = None
        if self._logins and self._needs.names_login(step):
            login = await self._logins.ensure(self._values(actor))
        elif self._logins and self._could_log_in(label, step, actor):
            try:
                login = await self._logins.ensure(self._values(actor), tentative=True)
            except AccessError as error:
                if not may_lack_account(error):
                    raise
                refusal = error  # perhaps this very step makes the account
                anonymous.append(label)
        try:
            return await self._send(label, step, scope, actor, login)
        except AccessError as error:
            if refusal and self._logins and error.problem in (Problem.UNAUTHENTICATED, Problem.FORBIDDEN):
                self._logins.refused(self._values(actor), refusal)
                raise refusal from None  # not cached, since another user may set the scope up
            scope.failure.note(error)
            raise

    def _could_log_in(self, label: str, step: RequestSpec, actor: tuple[str, str]) -> bool:
        ready = self._needs.by_login <= self._values(actor).keys()
        return ready and label not in self._before_login and self._needs.inherits_login(step)

    async def _send(
        self,
        label: str,
        step: RequestSpec,
        scope: _Scope,
        actor: tuple[str, str],
        login: Login | None,
        duplicates: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        used = login.generation if login else 0
        jar = scope.jar | (login.jar if login else {})

        def values() -> dict[str, Any]:
            return self._values(actor) | (duplicates or {}) | (login.captures if login else {})

        async def renew() -> tuple[dict[str, Any], dict[str, str]] | None:
            if not (login and self._logins):
                return None
            is_newer = (await self._logins.ensure(self._values(actor), used)).generation != used
            jar.update(login.jar)
            return (values(), jar) if is_newer else None

        try:
            return await self._sender.send(label, step, values(), jar, renew=renew)
        finally:
            # A login may serve many users, so it takes back only its own cookies.
            shared = login.jar if login else {}
            if login and login.generation == used:
                shared.update({name: jar[name] for name in shared if name in jar})
            scope.jar = {name: value for name, value in jar.items() if name not in shared}

    def _restore(self, note: Made) -> None:
        scope = self._scope(note.level, (note.tenant, note.user))
        steps = self._steps(scope)[: note.steps]
        scope.actor, scope.steps, scope.captures = (note.tenant, note.user), len(steps), dict(note.captures)
        scope.is_restored = True
        scope.lost = [index for index, step in enumerate(steps) if step.capture.keys() - note.captures.keys()]

    async def _recover(self, actor: tuple[str, str], wanted: frozenset[str]) -> None:
        """Repeat the restored steps whose lost captures are wanted, directly or by another such step."""
        repeats: list[tuple[_Scope, int]] = []
        for scope in reversed(self._chain(actor)):
            for index in reversed(scope.lost):
                step = self._steps(scope)[index]
                if (step.capture.keys() - scope.captures.keys()) & wanted:
                    repeats.append((scope, index))
                    wanted |= required_by(step)
        for scope, index in reversed(repeats):
            async with scope.lock:
                if index in scope.lost:
                    scope.failure.check()
                    for name, value in (await self._set_up_step(scope, index, actor, [])).items():
                        if scope.captures.setdefault(name, value) != value:
                            scope.duplicates[name] = value
                    scope.lost.remove(index)

    async def _tear_down(self, scope: _Scope) -> tuple[list[str], bool]:
        """What failed, and whether another teardown in flight may have been the cause."""
        actor, steps = scope.actor, self._plan.teardown.get(scope.level, ())
        assert actor
        unmade = captured_by(self._steps(scope)[scope.steps :]) - scope.captures.keys()
        problems, contended = [], False
        for index, step in enumerate(steps):
            if required_by(step) & unmade:
                continue
            try:
                await self._tear_down_step(f"teardown.{scope.level}[{index}]", step, scope, actor)
                self._unanswered = 0
            except AccessError as error:
                self._unanswered += error.problem in UNANSWERED
                contended = contended or error.problem in _CONTENDED
                problems.append(str(error))
        if not problems:
            scope.actor = None
        names = {
            "run": "the run",
            "tenant": f"tenant {actor[0]!r}",
            "user": f"user {actor[1]!r} of {actor[0]!r}",
        }
        return [f"{names[scope.level]}: {problem}" for problem in problems], contended

    def _guessable(self, scope: _Scope) -> list[str]:
        """The captured ids in a scope's teardown, other than UUIDs and the run's own names."""
        sent = {name for step in self._plan.teardown.get(scope.level, ()) for name in required_by(step)}
        return [
            f"{name} {str(value)[:_LONGEST_ID]}"
            for each in (self._chain(scope.actor) if scope.actor else ())
            for name, value in each.captures.items()
            if name in sent and may_be_reissued(value, self._run, self.secrets)
        ]

    async def _tear_down_step(
        self, label: str, step: RequestSpec, scope: _Scope, actor: tuple[str, str]
    ) -> None:
        if self._unanswered >= _UNANSWERED_TO_GIVE_UP:
            raise AccessError(f"{label} was not sent, since the service has stopped answering")
        with_login = self._needs.names_login(step) or self._needs.inherits_login(step)
        wanted = names_of(step, self._plan.target) | (self._needs.by_login if with_login else set())
        await self._recover(actor, wanted)
        login = await self._logins.ensure(self._values(actor)) if self._logins and with_login else None
        if required_by(step) & scope.duplicates.keys():
            await self._send(label, step, scope, actor, login, scope.duplicates)
        await self._send(label, step, scope, actor, login)
