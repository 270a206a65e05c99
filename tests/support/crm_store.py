"""A correct service whose ordinary writes can reach a customer's record by a key, a flag or a cascade."""

import json
import re
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit
from uuid import uuid4

from tests.support.descriptions import TEXT, description, operation, record, save

_TENANTS = {"key-ann-41c7": "acme", "key-bob-9e02": "zenith"}
_ID = {"type": "string", "format": "id"}
_BODIES = {
    "firms": record("description"),
    "deals": record("title", "firm_id") | {"properties": {"title": TEXT, "firm_id": _ID}},
    "contacts": record("notes", "external_id"),
    "tags": record("name") | {"properties": {"name": TEXT | {"example": "vip", "maxLength": 24}}},
    "boards": record("title", is_default={"type": "boolean", "default": True}),
}
_KEYS = {"contacts": "external_id", "tags": "name"}  # a write with one that is in use replaces that record
HABITS = ("deals", "contacts", "tags", "boards", "snippets", "bulk", "copies", "settings")


@dataclass(eq=False)
class Row:
    kind: str
    tenant: str
    fields: dict
    is_customers: bool = False


class CrmStore:
    def __init__(self, *habits, ids="random"):
        """`ids` may also be a counter for the "service" or for each "tenant"."""
        self.url, self.rows, self.harm, self.heard = "", [], [], Counter()
        self._ids, self._counters, self._lock, self._settings = ids, Counter(), threading.Lock(), {}
        self._routes = {}  # each with its handler and the schema of its body
        for kind in ("firms", *(each for each in habits if each in _BODIES)):
            self._routes |= self._plain_routes(kind, "id")
            self._routes[f"POST /{kind}"] = partial(self._create, kind), _BODIES[kind]
            self._routes[f"PATCH /{kind}/{{id}}"] = partial(self._update, kind), _BODIES[kind]
        for habit in habits:
            self._routes |= self._further_routes().get(habit, {})
        for tenant, size in (("acme", 3), ("zenith", 9)):
            add = partial(self._add, tenant=tenant, is_customers=True)
            for number, name in zip(range(size), ["vip", "default", "test", *"abcdef"], strict=False):
                firm = add("firms", description=f"Firm {number} of {tenant}")
                add("deals", title=f"Renewal {number} of {tenant}", firm_id=firm["id"])
                add("contacts", notes=f"Jane {number} of {tenant}", external_id=f"import-{number}")
                add("tags", name=name, made_by=tenant)
                add("boards", title=f"Pipeline {number} of {tenant}", is_default=not number)
                add("snippets", id=name, body=f"Dear customer of {tenant}")
                add("alerts", text=f"Deal {number} of {tenant} is late")

    @property
    def left(self):
        return [row for row in self.rows if not row.is_customers]

    def start(self, directory, *, disposable=False):
        routes = {route: operation(body) for route, (_, body) in self._routes.items()}
        save(directory, description(routes))
        rows = [f"{tenant},{key[4:7]},{key}" for key, tenant in _TENANTS.items()]
        (directory / "accounts.csv").write_text("\n".join(["tenant,user,token", *rows]))
        (path := directory / "start.toml").write_text(
            f'[target]\nurl = "{self.url}"\nheaders = {{ Authorization = "Bearer {{token}}" }}\n'
            'isolates = ["tenant"]\nopenapi = "api.json"\n[consistency]\nattempts = 2\ninterval = "1ms"\n'
            f'[identities]\nfile = "accounts.csv"\ndisposable = {json.dumps(disposable)}\n'
        )
        return path

    def answer(self, method, target, token, body):
        if token not in _TENANTS:
            return 401, {"error": "unknown key"}
        for route, (handle, schema) in self._routes.items():
            if found := re.fullmatch(
                re.sub(r"\{\w+\}", "([^/]+)", route), f"{method} {urlsplit(target).path}"
            ):
                with self._lock:
                    self.heard[route] += 1
                    before = [(row, dict(row.fields)) for row in self.rows if row.is_customers]
                    reply = _handled(handle, _TENANTS[token], body, schema, *found.groups())
                    changed = (row for row, was in before if row not in self.rows or row.fields != was)
                    self.harm += [f"{route} hit {row}" for row in changed]
                    return reply
        return 404, {"error": "no such route"}

    def _plain_routes(self, kind, parameter):
        return {
            f"GET /{kind}": (lambda tenant, _: [dict(row.fields) for row in self._own(kind, tenant)], None),
            f"GET /{kind}/{{{parameter}}}": (
                lambda tenant, _, id: dict(self._one(kind, tenant, id).fields),
                None,
            ),
            f"DELETE /{kind}/{{{parameter}}}": (
                lambda tenant, _, id: self._remove(self._one(kind, tenant, id)),
                None,
            ),
        }

    def _further_routes(self):
        def wipe(tenant, _):
            return self._remove(*self._own("firms", tenant))

        def remove_some(tenant, sent):
            return self._remove(
                *(row for row in self._own("firms", tenant) if str(row.fields["id"]) in map(str, sent["ids"]))
            )

        def copy(tenant, _, id):
            text = self._one("firms", tenant, id).fields["description"]
            return self._add("firms", tenant, description=f"{text} (copy)")

        def put(tenant, sent, name):
            with suppress(FileNotFoundError):
                return self._update("snippets", tenant, sent, name)
            return self._add("snippets", tenant, id=name, **sent)

        def take(tenant, _):
            return [self._remove(row) | row.fields for row in self._own("alerts", tenant)[:1]]

        def choose(tenant, sent):
            self._settings[tenant] = sent
            return sent

        ids = record("ids") | {"properties": {"ids": {"type": "array", "items": _ID}}}
        return {
            "snippets": self._plain_routes("snippets", "name")
            | {"PUT /snippets/{name}": (put, record("body"))},
            "bulk": {
                "POST /firms/bulk-delete": (remove_some, ids),
                "PUT /firms": (wipe, {"type": "array", "items": _BODIES["firms"]}),
                "DELETE /firms": (wipe, None),
                "GET /tidy": (wipe, None),
            },
            "copies": {"POST /firms/{id}/duplicate": (copy, None)},
            "settings": {
                "GET /me/preferences": (lambda tenant, _: self._settings.get(tenant, {}), None),
                "PATCH /me/preferences": (choose, record("bio")),
            },
            "queue": {"GET /alerts": (take, None)},
        }

    def _create(self, kind, tenant, sent):
        key = _KEYS.get(kind)
        if old := [row for row in self._own(kind, tenant) if key and row.fields[key] == sent[key]]:
            return self._update(kind, tenant, sent, str(old[0].fields["id"]))
        return self._add(kind, tenant, **self._linked(kind, tenant, sent))

    def _update(self, kind, tenant, sent, id):
        row = self._one(kind, tenant, id)
        row.fields |= self._linked(kind, tenant, sent)
        return dict(row.fields)

    def _linked(self, kind, tenant, sent):
        if kind == "deals":
            firm = self._one("firms", tenant, str(sent["firm_id"]))
            self.harm += [f"a deal went into {firm}"] * firm.is_customers
            return sent | {"firm_id": firm.fields["id"]}
        for row in self._own(kind, tenant) if kind == "boards" and sent.get("is_default", True) else ():
            row.fields["is_default"] = False
        return sent

    def _add(self, kind, tenant, is_customers=False, **fields):
        self._counters[scope := (kind, self._ids == "tenant" and tenant)] += 1
        fields = {"id": str(uuid4()) if self._ids == "random" else self._counters[scope]} | fields
        self.rows.append(Row(kind, tenant, fields, is_customers))
        return dict(fields)

    def _remove(self, *gone):
        firms = [(row.tenant, row.fields["id"]) for row in gone if row.kind == "firms"]
        self.rows = [
            r for r in self.rows if r not in gone and (r.tenant, r.fields.get("firm_id")) not in firms
        ]
        return {}

    def _own(self, kind, tenant):
        return [row for row in self.rows if (row.kind, row.tenant) == (kind, tenant)]

    def _one(self, kind, tenant, id):
        for row in self._own(kind, tenant):
            if str(row.fields["id"]) == id:
                return row
        raise FileNotFoundError


def _handled(handle, tenant, body, schema, *named):
    try:
        sent = json.loads(body) if schema and schema["type"] == "object" else {}
        known = {name: sent[name] for name in (schema or {}).get("properties", ()) if name in sent}
        if not all(isinstance(known[name], str | list | int) for name in (schema or {}).get("required", ())):
            raise TypeError
        return 200, handle(tenant, known, *named)
    except FileNotFoundError:
        return 404, {"error": "not found"}
    except (ValueError, LookupError, TypeError):
        return 422, {"error": "invalid"}
