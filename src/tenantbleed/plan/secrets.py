"""Finds the values in a plan that must never be shown."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec import to_builtins

from tenantbleed.plan.problems import Key
from tenantbleed.plan.schema import Plan

_MIN_LENGTH = 4
_SECRET_NAME = re.compile(
    r"(^|_)(authorization|authentication|auth|cookie|key|apikey|token|secret|pass|password|passwd|passphrase"
    r"|pwd|credentials?|signature|jwt|bearer|dsn)$|(token|secret|password|apikey)$|(^|_)secret_"
)
_SCHEME = re.compile(r"(?i)^(bearer|basic|token|api-?key|key)\s+")
_PLACEHOLDER = re.compile(r"(?<!\{)\{[A-Za-z_][\w.]*\}")
_ESCAPED = re.compile(r"\{(\{[A-Za-z_][\w.]*\})\}")
_SENT = {"headers", "params", "json", "form", "options", "claims"}


def find_secrets(plan: Plan, from_environment: list[tuple[Key, str]]) -> tuple[str, ...]:
    """Longest first, so that masking in order leaves no tail of a longer secret."""
    found = [value for account in plan.identities.accounts for value in account.secrets.values()]
    found += [value for key, value in from_environment if _is_secret_place(key)]
    found += [plan.embedder.api_key or ""]
    if plan.auth and plan.auth.jwt:
        found.append(plan.auth.jwt.key)
    if plan.auth and plan.auth.oauth:
        found += _literal(plan.auth.oauth.client_secret)
    for part in (plan.target, plan.ops, plan.auth, plan.setup, plan.teardown, plan.embedder, plan.load):
        found += _named(to_builtins(part), "", sent=False)
    found += [_SCHEME.sub("", value).strip() for value in found]
    public = {plan.target.url, plan.target.url + "/"}
    kept = {value for value in found if len(value) >= _MIN_LENGTH and value not in public}
    return tuple(sorted(kept, key=lambda value: (-len(value), value)))


def _is_secret_place(key: Key) -> bool:
    if key[:2] == ("identities", "accounts"):
        return False  # the secret columns are taken whole, and ids are not secret
    if key[0] == "auth":
        return key[-1] not in ("per", "interval", "lifetime", "timeout", "algorithm", "send", "key_file")
    named = _is_secret_name(str(key[-1])) and not _SENT.isdisjoint(key[1:-1])
    return named or "headers" in key or "params" in key


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return bool(_SECRET_NAME.search(words))


def _literal(template: str) -> list[str]:
    """Nothing where a placeholder supplies the secret, as in "Bearer {token}"."""
    return [] if _PLACEHOLDER.search(template) else [_ESCAPED.sub(r"\1", template)]


def _named(node: Any, name: str, *, sent: bool) -> Iterator[str]:
    if isinstance(node, dict):
        for inner, value in node.items():
            yield from _named(value, inner, sent=sent or name in _SENT)
    elif isinstance(node, list | tuple):
        for value in node:
            yield from _named(value, name, sent=sent)
    elif isinstance(node, str):
        for password in re.findall(r"://[^/:@\s]*:([^/\s]*)@", node):
            yield from _literal(password) + _literal(unquote(password))
        if name.lower() == "cookie" and sent:
            for cookie in node.split(";"):
                yield from _literal(cookie.partition("=")[2].strip())
        if sent and _is_secret_name(name):
            yield from _literal(node)
        elif name in ("request", "token_url", "url"):
            for parameter, value in parse_qsl(node.partition("?")[2]):
                yield from _literal(value) if _is_secret_name(parameter) else ()
