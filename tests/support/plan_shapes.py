"""Plans of many shapes, from short descriptions or from a seed."""

import json
import random
import tempfile
from pathlib import Path

from tenantbleed.plan.loading import load_plan

HEADERS = {"X-Tenant": "{tenant}", "X-User": "{user}", "X-Session": "{session}"}
RECORDS = "[].{id: id, content: text}"
OPS = {
    "write": {"request": "POST /n", "json": {"text": "{content}", "scope": "{scope}"}, "id": "id"},
    "search": {"request": "POST /find", "json": {"q": "{query}"}, "records": RECORDS},
    "get": {"request": "GET /n/{id}", "records": "{id: id, content: text}"},
    "list": {"request": "GET /n", "records": RECORDS},
    "update": {"request": "PUT /n/{id}", "json": {"text": "{content}"}},
    "delete": {"request": "DELETE /n/{id}"},
    "ask": {"request": "POST /ask", "json": {"q": "{query}"}, "text": "text", "knows": ["memory"]},
}


def plan_of(ops=tuple(OPS), target=(), sections=(), **changes):
    """A loaded plan with these operations. A keyword adds keys to the operation of its name."""
    document = {
        "target": {"url": "http://127.0.0.1:1", "headers": HEADERS, "isolates": ["tenant", "user", "session"]}
        | dict(target),
        "ops": {name: OPS.get(name, {}) | changes.get(name, {}) for name in dict.fromkeys([*ops, *changes])},
        **dict(sections),
    }
    if "adapter" in document["target"]:
        del document["target"]["url"], document["target"]["headers"]
        kept = ("knows", "isolates", "surface", "retains")
        document["ops"] = {
            name: {key: value for key, value in op.items() if key in kept}
            for name, op in document["ops"].items()
        }
    for op in document["ops"].values():
        for key in [key for key, value in op.items() if value is None]:
            del op[key]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "plan.json"
        path.write_text(json.dumps(document))
        return load_plan(path, {})


def accounts(*names):
    """The `identities` section for names such as "acme/ann"."""
    listed = [dict(zip(("tenant", "user"), name.split("/"), strict=True)) for name in names]
    return {"identities": {"accounts": listed}}


def drawn_plan(seed):
    rng = random.Random(seed)

    def some(options, share=0.6):
        return [option for option in options if rng.random() < share] or [rng.choice(options)]

    isolates = some(["tenant", "user", "session"])
    target = {"isolates": isolates, "rewords": rng.random() < 0.1}
    if rng.random() < 0.35:
        target["filtered"] = some(isolates)
    target |= rng.choice([{}] * 5 + [{"adapter": "store:open"}, {"transport": "httpx"}])
    names = ["ask"] if seed % 10 == 0 else [*some(list(OPS), 0.7), *(["write"] if seed % 10 > 1 else [])]
    ops = {name: dict(rng.choice(_VARIANTS[name])) for name in names}
    if rng.random() < 0.2:
        ops["audit"] = {"request": "GET /audit", "surface": "events", "retains": True}
    for name, op in ops.items():
        if rng.random() < 0.2:
            op["isolates"] = some(isolates)
        if "filtered" in target and name != "write" and rng.random() < 0.5:
            op["headers"] = dict.fromkeys(some(list(HEADERS), 0.4), "anyone")
    sections = rng.choice(
        [
            {},
            {"identities": {"tenants": 2, "users": 1}},
            {"identities": {"tenants": 1, "users": 2}},
            {"identities": {"pattern": "[a-z0-9]{1,20}", "wildcards": True}},
            {"identities": {"unique_users": True, "equivalent": ["case"], "wildcards": True}},
            accounts("a/ann", "b/bob"),
            accounts("a/ann", "a/bob"),
            accounts("a/ann", "a/bob", "b/bob", "c/cy"),
        ]
    )
    next(iter(ops.values())).pop("headers", None)  # a plan must send each promised id somewhere
    return plan_of((), target, sections, **ops)


_VARIANTS = {
    "write": [
        {},
        {"json": {"text": "{content}"}},
        {"request": "PUT /n/{id}", "id": None},
        {"json": {"text": "{content}", "run": "{scoped_session}"}},
    ],
    "search": [{}, {}, {"request": "GET /find?q={query}", "json": None}, {"records": None}],
    "get": [{}, {"request": "GET /t/{owner.tenant}/n/{id}"}, {"request": "POST /n/{id}", "json": {"a": 1}}],
    "list": [{}, {"request": "GET /u/{owner.user}/n"}, {"request": "GET /n?skip={offset}"}],
    "update": [{}, {"request": "PUT /u/{owner.user}/n/{id}"}],
    "delete": [{}, {"json": {"hard": True}}],
    "ask": [
        {},
        {"knows": ["prompt"]},
        {"knows": ["history"], "stream": "sse"},
        {"knows": [], "reply_id": "id"},
        {"knows": ["memory", "history", "prompt"], "stream": "ndjson", "reply_id": "id"},
    ],
}
