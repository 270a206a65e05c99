"""A worker's view of its principals: a Caller for each, at the cost of one lookup. Runs on asyncio."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from tenantbleed.engine.access.logins import CachedFailure
from tenantbleed.engine.access.messages import AccessCall, Grant, Grantor
from tenantbleed.engine.access.needs import Needs, captured_by, required_by
from tenantbleed.engine.access.requests import AccessSender
from tenantbleed.engine.limiter import Limiter
from tenantbleed.model.episodes import Identity
from tenantbleed.model.errors import AccessError
from tenantbleed.model.secrets import Secrets
from tenantbleed.plan.schema import Plan, RequestSpec
from tenantbleed.records.ids import may_be_reissued
from tenantbleed.targets.protocol import Caller, Values

MAX_KEPT = 100_000  # of users, of callers and of sessions; the oldest go first
_ASK_AGAIN = 0.25


@dataclass(slots=True)
class _User:
    grant: Grant | None = None
    jar: dict[str, str] | None = None
    due_at: float = math.inf
    ask_again_at: float = 0.0  # set when the broker had no newer login
    failure: CachedFailure = field(default_factory=CachedFailure)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(slots=True)
class _SessionSetUp:
    steps: int = 0
    ready: bool = False
    doubted: set[str] = field(default_factory=set)  # captures that may name someone else's session by now
    captures: dict[str, Any] = field(default_factory=dict)
    failure: CachedFailure = field(default_factory=CachedFailure)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class _GrantedCaller(Caller):
    __slots__ = ("grant", "user")
    grant: Grant
    user: _User


class Callers:
    def __init__(
        self,
        plan: Plan,
        run: str,
        grantor: Grantor,
        secrets: Secrets,
        on_request: Callable[[AccessCall], None] | None = None,
        limiter: Limiter | None = None,
    ) -> None:
        self._plan, self._run, self._grantor = plan, run, grantor
        self._accounts = {(each.tenant, each.user): each.columns for each in plan.identities.accounts}
        self._needs = Needs(plan)
        self._followed = tuple(self._needs.followed.items()) if plan.target.cookies else ()
        self._sender = AccessSender(plan, self._needs, secrets.update, on_request, limiter)
        levels = {level for table in (plan.setup, plan.teardown) for level, steps in table.items() if steps}
        self._brokered = bool(plan.auth or levels - {"session"})
        self._opening, self._closing = plan.setup.get("session", ()), plan.teardown.get("session", ())
        self._callers: OrderedDict[Identity, _GrantedCaller] = OrderedDict()
        self._users: OrderedDict[tuple[str, str, bool], _User] = OrderedDict()
        self._sessions: OrderedDict[Identity, _SessionSetUp] = OrderedDict()
        self.needs_ending = bool(self._closing)
        self.secrets = secrets

    @property
    def requests(self) -> int:
        return self._sender.requests

    def current(self, identity: Identity) -> Caller | None:
        """The caller to send as, or None if it takes `obtain` to get one."""
        caller = self._callers.get(identity)
        if caller is not None and not self._brokered and not self._followed:
            return caller
        user = self._user(identity) if caller is None else caller.user
        if user.grant is None or monotonic() >= user.due_at:
            return None
        if caller is not None and caller.grant is user.grant and not self._rotated(caller):
            return caller
        if self._has_setup(identity) and not (identity in self._sessions and self._sessions[identity].ready):
            return None
        return self._keep(identity, user)

    async def obtain(self, identity: Identity) -> Caller:
        """Raises AccessError if the principal cannot act."""
        user = await self._granted(identity)
        if self._has_setup(identity):
            await self._open(identity)
        return self._keep(identity, user)

    async def renew(self, identity: Identity, caller: Caller) -> Caller | None:
        """A caller with newer credentials than `caller`, which met a 401, if there are any."""
        if not self._plan.auth:
            return None
        assert isinstance(caller, _GrantedCaller)
        try:
            return await self.obtain(identity) if await self._refresh(identity, caller) else None
        except AccessError:
            return None

    async def reinstate(self, identity: Identity) -> bool:
        """Set a revoked user up again, and log it in again. False if that failed."""
        try:
            if self._brokered:
                await self._grantor.reinstate(identity.tenant, identity.user)
                await self._fetch(identity, self._user(identity), None)
        except AccessError:
            return False
        return True

    async def remake(self, identity: Identity) -> bool:
        """Tear a user down, and set another up under the same name. False if either failed."""
        try:
            await self._grantor.reinstate(identity.tenant, identity.user, True)
            self._users.pop((identity.tenant, identity.user, identity.provision), None)
            self.forget(identity)
            await self.obtain(identity)
        except AccessError:
            return False
        return True

    def learn_secrets(self, captures: Values) -> None:
        self.secrets.update(self._needs.secrets_among(captures, {}))

    def has_session(self, identity: Identity) -> bool:
        return identity in self._sessions

    def doubt(self, identity: Identity) -> None:
        """The database may have been reset, so the session's teardown must send no id from a counter."""
        if session := self._sessions.get(identity):
            session.doubted = {
                name
                for name, value in session.captures.items()
                if may_be_reissued(value, self._run, self.secrets)
            }

    def forget(self, identity: Identity) -> None:
        self._callers.pop(identity, None)
        self._sessions.pop(identity, None)

    async def end(self, identity: Identity) -> bool:
        """Tear a session down, as far as it was set up, and forget it. False if a request failed."""
        session = self._sessions.get(identity) or _SessionSetUp()
        worked = True
        try:
            async with session.lock:
                made = session.steps > 0 or not self._opening
                if made and identity.session is not None and identity.provision:
                    unmade = captured_by(self._opening[session.steps :]) - session.captures.keys()
                    session.steps, session.ready = 0, False
                    for index, step in enumerate(self._closing):
                        try:
                            if required_by(step) & session.doubted:
                                worked = False
                            elif not required_by(step) & unmade:
                                await self._send(f"teardown.session[{index}]", step, identity)
                        except AccessError:
                            worked = False
        finally:
            self.forget(identity)
        return worked

    async def aclose(self) -> None:
        await self._sender.aclose()

    def _has_setup(self, identity: Identity) -> bool:
        return bool(self._opening) and identity.session is not None and identity.provision

    def _rotated(self, caller: Caller) -> bool:
        jar, values = caller.cookies or {}, caller.values
        for name, cookie in self._followed:
            if cookie in jar and name in values and jar[cookie] != values[name]:
                return True
        return False

    def _user(self, identity: Identity) -> _User:
        key = (identity.tenant, identity.user, identity.provision)
        user = self._users.get(key)
        if user is None:
            user = self._users[key] = _User()
            if not self._brokered:
                user.grant = Grant(self._accounts.get(key[:2], {}))
                user.jar = {} if self._plan.target.cookies else None
            if len(self._users) > MAX_KEPT:
                self._users.popitem(last=False)
        return user

    def _make(self, identity: Identity, user: _User) -> _GrantedCaller:
        assert user.grant
        values = user.grant.values.copy()
        if self._opening and (session := self._sessions.get(identity)):
            values |= session.captures
        values["tenant"], values["user"], values["session"], _ = identity
        values["run"] = self._run
        if self._followed and user.jar:
            values = self._needs.following(values, user.jar)
        caller = _GrantedCaller(values, user.jar)
        caller.user, caller.grant = user, user.grant
        return caller

    def _keep(self, identity: Identity, user: _User) -> Caller:
        caller = self._callers[identity] = self._make(identity, user)
        if len(self._callers) > MAX_KEPT:
            self._callers.popitem(last=False)
        return caller

    async def _granted(self, identity: Identity) -> _User:
        user = self._user(identity)
        seen = user.grant
        if seen is None or monotonic() >= user.due_at:
            async with user.lock:
                if user.grant is seen:
                    # No `stale`: the broker knows what is due, and would take it for a 401 if we were early.
                    await self._fetch(identity, user, None)
        return user

    async def _refresh(self, identity: Identity, caller: _GrantedCaller) -> bool:
        user, stale = self._user(identity), caller.grant.generation
        async with user.lock:
            if not _newer(user, stale) and monotonic() >= user.ask_again_at:
                await self._fetch(identity, user, stale)
                if not _newer(user, stale):
                    user.ask_again_at = monotonic() + _ASK_AGAIN
        return _newer(user, stale)

    async def _fetch(self, identity: Identity, user: _User, stale: int | None) -> None:
        user.failure.check()
        try:
            grant = await self._grantor.grant(identity.tenant, identity.user, stale, identity.provision)
        except AccessError as error:
            user.failure.note(error, _ASK_AGAIN)
            raise
        if grant.cookies is not None and (user.grant is None or grant.generation != user.grant.generation):
            # A new jar, so that a late reply to the old login cannot clear the new one's cookie.
            user.jar = (user.jar or {}) | grant.cookies
        user.grant, user.ask_again_at = grant, 0.0
        user.due_at = math.inf if grant.renew_in is None else monotonic() + grant.renew_in
        ids = {"tenant": identity.tenant, "user": identity.user, "run": self._run}
        self.secrets.update(self._needs.secrets_among(grant.values | ids, grant.cookies or {}))

    async def _open(self, identity: Identity) -> None:
        session = self._sessions.get(identity) or self._sessions.setdefault(identity, _SessionSetUp())
        if len(self._sessions) > MAX_KEPT:
            self._sessions.popitem(last=False)
        async with session.lock:
            session.failure.check()
            try:
                while (index := session.steps) < len(self._opening):
                    step = self._opening[index]
                    session.captures |= await self._send(f"setup.session[{index}]", step, identity)
                    session.steps += 1
                self._sender.expect("setup.session", captured_by(self._opening), session.captures)
            except AccessError as error:
                session.failure.note(error)
                raise
            session.ready = True

    async def _send(self, label: str, step: RequestSpec, identity: Identity) -> dict[str, Any]:
        caller = self._make(identity, await self._granted(identity))

        async def renew() -> tuple[Values, dict[str, str]] | None:
            if not self._plan.auth or not await self._refresh(identity, caller):
                return None
            newer = self._make(identity, await self._granted(identity))
            return newer.values, {} if newer.cookies is None else newer.cookies

        jar = {} if caller.cookies is None else caller.cookies
        return await self._sender.send(label, step, caller.values, jar, renew=renew)


def _newer(user: _User, generation: int) -> bool:
    return user.grant is not None and user.grant.generation > generation
