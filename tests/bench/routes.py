"""A slow service with many routes, and its OpenAPI file.

python -m tests.bench.routes prints its port, and serves on loopback until its standard input closes.
"""

import argparse
import asyncio
import json
import sys
from collections import defaultdict
from itertools import islice, product
from uuid import uuid4

import uvloop

from tests.bench.store import HEADS, Connection, Counts, encode

ROUTES_PER_KIND = 4
MOST_HITS = 20
NOUNS = [
    "note",
    "task",
    "memo",
    "post",
    "page",
    "card",
    "event",
    "draft",
    "label",
    "photo",
    "video",
    "album",
    "topic",
    "poem",
    "sheet",
    "board",
    "chart",
    "review",
    "recipe",
    "ticket",
    "comment",
    "article",
    "snippet",
    "lesson",
    "bookmark",
]
QUALIFIERS = ("", "old_", "new_", "red_", "blue_", "long_", "short_", "early_", "late_", "plain_")


def kinds(routes):
    nouns = (qualifier + noun for qualifier, noun in product(QUALIFIERS, NOUNS))
    return list(islice(nouns, -(-routes // ROUTES_PER_KIND)))


def description(routes):
    def fields(*names):
        return {
            "type": "object",
            "required": names,
            "properties": {name: {"type": "string"} for name in names},
        }

    def content(schema):
        return {"content": {"application/json": {"schema": schema}}}

    def operation(summary, reply, body=None):
        responses = {"200": {"description": "done", **content(reply)}, "404": {"description": "absent"}}
        request = {"requestBody": {"required": True, **content(body)}} if body else {}
        return {"summary": summary, "responses": responses, **request}

    paths, schemas = {}, {}
    for kind in kinds(routes):
        schemas[name := kind.title().replace("_", "")] = fields("id", "text")
        record = {"$ref": f"#/components/schemas/{name}"}
        paths[f"/{kind}s"] = {"post": operation(f"Create a {kind}", record, fields("text"))}
        hits = {"type": "array", "items": record}
        paths[f"/{kind}s/search"] = {"post": operation(f"Search {kind}s", hits, fields("query"))}
        paths[f"/{kind}s/{{{kind}_id}}"] = {
            "parameters": [
                {"name": f"{kind}_id", "in": "path", "required": True, "schema": {"type": "string"}}
            ],
            "get": operation(f"Get a {kind}", record),
            "delete": operation(f"Delete a {kind}", fields()),
        }
    headers = {name: {"type": "apiKey", "in": "header", "name": name} for name in ("X-Tenant", "X-User")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Routes", "version": "1"},
        "security": [{name: [] for name in headers}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": headers},
    }


class Service:
    """`leaky` is the kind whose records anyone can get by id."""

    def __init__(self, leaky):
        self.counts, self._leaky = Counts(), leaky and f"{leaky}s"
        self._shelves, self._leaked = defaultdict(dict), {}

    def respond(self, method, path, headers, body):
        self.counts.requests += 1
        try:
            status, value = self._answer(method, path.decode().split("?")[0], headers, body)
        except (ValueError, KeyError, TypeError):
            status, value = 400, {}
        text = encode(value)
        return HEADS[status] % (b"", len(text), text)

    def _answer(self, method, path, headers, body):
        owner = headers.get(b"x-tenant"), headers.get(b"x-user")
        if None in owner:
            return 401, {}
        kind, _, name = path[1:].partition("/")
        shelf = self._shelves[owner, kind]
        if method == b"POST" and name == "search":
            query = json.loads(body)["query"]
            return 200, [record for record in shelf.values() if query in record["text"]][:MOST_HITS]
        if method == b"POST" and not name:
            record = {"id": str(uuid4()), "text": str(json.loads(body)["text"])}
            shelf[record["id"]] = record
            if kind == self._leaky:
                self._leaked[record["id"]] = record
            return 200, record
        if method == b"DELETE" and shelf.pop(name, None):
            self._leaked.pop(name, None)
            return 200, {}
        record = shelf.get(name) or (kind == self._leaky and self._leaked.get(name))
        return (200, record) if method == b"GET" and record else (404, {})


async def serve(delay, leaky):
    service, loop = Service(leaky), asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(service, delay), "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay", type=float, default=0.02, help="seconds before each response")
    parser.add_argument("--leaky", metavar="KIND")
    uvloop.run(serve(**vars(parser.parse_args())))
