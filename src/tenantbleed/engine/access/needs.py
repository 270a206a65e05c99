"""What a plan's logins and set-up requests need and give, worked out once from their placeholders."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import msgspec

from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.placeholders import headers_of, names_in, templates_of
from tenantbleed.plan.protocols import mcp
from tenantbleed.plan.schema import Auth, Plan, RequestSpec

EXPIRES_IN = "expires_in"

_MAY_BE_UNSET = frozenset({"session", "scoped_session", "uuid", "now", "null", "vector"})
_SECRET_LIKE = re.compile(r"token|secret|key|pass|pwd|auth|cred|cookie|[cx]srf|jwt|bearer|signature", re.I)
_CSRF_LIKE = re.compile(r"[cx]srf|forgery", re.I)
_SHORTEST_GUESSED_SECRET = 8  # masking an organisation's id of "1" would wreck every message


def required_by(request: RequestSpec) -> frozenset[str]:
    """The placeholders that `request` itself writes. Without one, a delete could lose its filter."""
    return names_in(templates_of(request)) - _MAY_BE_UNSET - (mcp.MCP_NAMES if request.rpc else frozenset())


def captured_by(requests: Iterable[RequestSpec]) -> frozenset[str]:
    """What they must give. An MCP server need not give a session id."""
    return frozenset(name for each in requests if each.rpc != mcp.INITIALIZE for name in each.capture)


def required_by_login(auth: Auth) -> frozenset[str]:
    oauth = msgspec.structs.astuple(auth.oauth) if auth.oauth else ()
    jwt = (auth.jwt.claims, auth.jwt.headers) if auth.jwt else ()
    steps = (*auth.before, auth)
    names = names_in([auth.command, oauth, jwt]).union(*map(required_by, steps))
    return names - _MAY_BE_UNSET - captured_by(auth.before)


def _unprefixed(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.removeprefix("owner.") for name in names)


class Needs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        auth = plan.auth
        login = (*auth.before, auth) if auth else ()
        setup = [step for steps in plan.setup.values() for step in steps]
        teardown = [step for steps in plan.teardown.values() for step in steps]
        operations = [*plan.ops.values(), *(op.poll for op in plan.ops.values() if op.poll)]
        shared = names_in([plan.target.url, plan.target.headers])

        self.from_login = captured_by(login) | ({"token"} if auth and not auth.request else set())
        self.by_login = required_by_login(auth) if auth else frozenset()
        sessions = plan.setup.get("session", ())
        used = [*operations, *sessions, *plan.teardown.get("session", ())]
        self.by_caller = _unprefixed(shared.union(self.by_login, *map(required_by, used)))

        headers = [plan.target.headers, *(each.headers for each in [*login, *setup, *teardown, *operations])]
        in_cookies = _cookie_captures([*login, *setup])
        self._credentials = _unprefixed(names_in(headers)).union(in_cookies, self.by_login, self.from_login)
        self._credentials -= {mcp.VERSION}
        # A session's own cookie must not follow the jar, which all of a user's sessions share.
        pinned = {
            name for name, cookie in _cookie_captures(sessions).items() if not _CSRF_LIKE.search(cookie)
        }
        self.followed = {name: cookie for name, cookie in in_cookies.items() if name not in pinned}

    def names_login(self, request: RequestSpec) -> bool:
        return bool(required_by(request) & self.from_login)

    def inherits_login(self, request: RequestSpec) -> bool:
        """Whether the target's headers, or failing those the jar, would carry the login with `request`."""
        target, auth = self._plan.target, self._plan.auth
        if names_in(target.headers) & self.from_login:
            return bool(names_in(headers_of(request, target)) & self.from_login)
        return bool(auth and auth.request and target.cookies)

    def following(self, values: Mapping[str, Any], jar: Mapping[str, str]) -> dict[str, Any]:
        """`values`, with those that came from a cookie as the jar now has them."""
        fresh = {
            name: jar[cookie] for name, cookie in self.followed.items() if name in values and cookie in jar
        }
        return {**values, **fresh}

    def storable(self, captures: Mapping[str, Any], secrets: Container[object]) -> dict[str, Any]:
        return {
            name: value
            for name, value in captures.items()
            if name not in self._credentials
            and not _SECRET_LIKE.search(name)
            and isinstance(value, str | int | float)  # an object may have a secret anywhere inside
            and value not in secrets
        }

    def without_secrets(self, leftover: Leftover, secrets: Container[object]) -> Leftover:
        kept = {fixture: self.storable(each, secrets) for fixture, each in leftover.captures.items()}
        return msgspec.structs.replace(leftover, captures=kept) if kept else leftover

    def secrets_among(self, values: Mapping[str, Any], jar: Mapping[str, str]) -> set[str]:
        found = {value for value in jar.values() if len(value) >= _SHORTEST_GUESSED_SECRET}
        ids = [values.get(name) for name in ("tenant", "user", "session", "run")]
        for name, value in values.items():
            if not isinstance(value, str) or not value or value in ids:
                continue
            named = _SECRET_LIKE.search(name) and not name.endswith(("_id", "_type"))
            if named or (name in self._credentials and len(value) >= _SHORTEST_GUESSED_SECRET):
                found.add(value)
        return found


def _cookie_captures(requests: Iterable[RequestSpec]) -> dict[str, str]:
    return {
        name: source.removeprefix("cookie:").strip()
        for request in requests
        for name, source in request.capture.items()
        if isinstance(source, str) and source.startswith("cookie:")
    }
