"""Puts the guesses together as commented TOML."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenantbleed.model.errors import UsageError
from tenantbleed.model.vocabulary import BOUNDARIES, SURFACES
from tenantbleed.plan.checks.operations import DEFAULT_SURFACES
from tenantbleed.plan.checks.syntax import header_name_fault
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.operations import OperationDraft, path_text
from tenantbleed.plan.openapi.roles import assign_roles
from tenantbleed.plan.openapi.shapes import table, text
from tenantbleed.plan.problems import printable
from tenantbleed.plan.variables import as_literal

_MAX_COMMENT = 160
_MAX_LISTED = 20


@dataclass
class _Credentials:
    columns: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    oauth: bool = False
    doubts: list[str] = field(default_factory=list)


def draft_plan(path: Path) -> str:
    api = Description(path)
    roles = assign_roles(api)
    if not roles:
        raise UsageError(
            f"{path}: no operation looks like storing, searching or asking about text. "
            "Run `tenantbleed init` without --openapi, and fill in the paths."
        )
    credentials = _credentials(api.scheme(next(iter(roles.values()))))
    known = bool(credentials.columns)
    ops = {role: OperationDraft(api, role, endpoint, credentials=known) for role, endpoint in roles.items()}
    named = [boundary for boundary in BOUNDARIES if any(op.sends(boundary) for op in ops.values())]
    if not known and not {"tenant", "user"} & set(named):
        credentials = _credentials([{"type": "http", "scheme": "bearer"}])
        credentials.doubts.append("the file does not say how a caller is known; this assumes bearer tokens.")
    lines = [
        _comment(f"A first draft, from the description of {api.title or 'an API'}."),
        "# Check each GUESS, then run `tenantbleed check`, which shows every request and reply.",
        "format = 1",
        *_target(api, ops, credentials, named),
        *_accounts(credentials),
    ]
    for role, op in ops.items():
        if credentials.params:
            op.keys["params"] = op.keys.get("params", {}) | credentials.params
        own = {name.lower() for name in credentials.headers}
        headers = {
            name: value for name, value in op.keys.get("headers", {}).items() if name.lower() not in own
        }
        keys = {name: value for name, value in (op.keys | {"headers": headers}).items() if value}
        doubts = [f"picked by its path and fields. {roles[role].summary}".strip(), *op.doubts]
        lines += _table(f"ops.{role}", keys, doubts)
    used = set(map(id, roles.values()))
    unused = [f"{each.method} {each.path}" for each in api.endpoints if id(each) not in used]
    lines += _listing(
        "Not used. Any read of stored text can be one more [ops.NAME], with a `surface`:", unused
    )
    lines += _listing("References that lead out of the file, or nowhere:", sorted(api.schemas.unresolved))
    return "\n".join(lines) + "\n"


def _credentials(schemes: list[dict[str, Any]]) -> _Credentials:
    found = _Credentials()
    for scheme in schemes:
        kind, name, place = (text(scheme.get(key)) for key in ("type", "name", "in"))
        key = f"key{len(found.columns) + 1}" if found.columns else "key"
        if kind == "apiKey" and place == "query" and name not in ("", "..."):
            found.params[as_literal(name)] = f"{{{key}}}"
        elif kind == "apiKey" and not header_name_fault(name):
            header, value = ("Cookie", f"{name}={{{key}}}") if place == "cookie" else (name, f"{{{key}}}")
            if header.lower() in map(str.lower, found.headers):
                continue
            found.headers[header] = value
        elif "authorization" in map(str.lower, found.headers):
            continue
        elif "basic" in (kind, text(scheme.get("scheme")).lower()):
            found.headers["Authorization"] = f"Basic {{{key}}}"
            found.doubts.append(f"each `{key}` is the base64 of name:password.")
        elif "clientCredentials" in table(scheme.get("flows")) or scheme.get("flow") == "application":
            found.headers["Authorization"], found.oauth = "Bearer {token}", True
            found.columns += ["client_id", "client_secret"]
            continue
        else:
            found.headers["Authorization"] = f"Bearer {{{key}}}"
        found.columns.append(key)
    return found


def _target(
    api: Description, ops: dict[str, OperationDraft], credentials: _Credentials, named: list[Any]
) -> list[str]:
    mapped = {DEFAULT_SURFACES.get(role) for role in ops} | {
        "cache" if {"search", "list", "ask"} & {*ops} else None
    }
    keys = {
        # Never the file's own host, which is often production.
        "url": "${STAGING_URL}" + path_text(api.base_path()),
        "headers": credentials.headers,
        "isolates": ["tenant"] if credentials.columns else [each for each in named if each != "session"],
        "absent": [surface for surface in SURFACES if surface not in mapped],
    }
    doubts = [
        "`isolates` must list what the service promises, of tenant, user and session.",
        "`absent` lists every surface for which no endpoint was found.",
        *credentials.doubts,
    ]
    return _table("target", {name: value for name, value in keys.items() if value}, doubts)


def _accounts(credentials: _Credentials) -> list[str]:
    if not credentials.columns:
        return []
    lines = [
        "",
        "# Two existing accounts in different tenants. To test `user`, add a colleague of the first.",
    ]
    lines += ["[identities]", "accounts = ["]
    for side, user in (("A", "ann"), ("B", "bob")):
        account = {"tenant": f"${{TENANT_{side}:-{side.lower()}}}", "user": f"${{USER_{side}:-{user}}}"}
        account |= {column: f"${{{column.upper()}_{side}}}" for column in credentials.columns}
        lines.append(f"  {_toml(account)},")
    lines.append("]")
    if credentials.oauth:
        keys = {"token_url": "${TOKEN_URL}", "client_id": "{client_id}", "client_secret": "{client_secret}"}
        lines += _table("auth.oauth", keys, ["client credentials; add `scope` if the issuer wants one."])
    return lines


def _table(name: str, keys: dict[str, Any], doubts: list[str]) -> list[str]:
    comments = [_comment(f"GUESS: {doubt}") for doubt in dict.fromkeys(doubts)]
    return ["", *comments, f"[{name}]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]


def _listing(heading: str, entries: list[str]) -> list[str]:
    more = [f"and {len(entries) - _MAX_LISTED} more"] if len(entries) > _MAX_LISTED else []
    listed = [_comment(f"  {entry}") for entry in entries[:_MAX_LISTED] + more]
    return ["", _comment(heading), *listed] if entries else []


def _comment(remark: str) -> str:
    return f"# {printable(remark[:_MAX_COMMENT])}"


def _toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        names = (name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name) for name in value)
        pairs = ", ".join(f"{name} = {_toml(item)}" for name, item in zip(names, value.values(), strict=True))
        return f"{{ {pairs} }}" if value else "{}"
    # JSON's scalars are TOML's too, once what a terminal would act on is escaped.
    return "".join(
        c if c.isprintable() else f"\\U{ord(c):08X}" for c in json.dumps(value, ensure_ascii=False)
    )
