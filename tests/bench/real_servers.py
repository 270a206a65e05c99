"""Real servers with a leak, for `waiting`. Each yields its accounts, and a description if it serves none."""

from contextlib import contextmanager

from tests.real import test_aegra
from tests.real.pocketbase import COLLECTIONS, pocketbase
from tests.real.unaided import Account, offline


@contextmanager
def aegra(folder):
    with test_aegra.aegra("0.9.6", folder) as (accounts, _):
        yield accounts, None


@contextmanager
def loosened_pocketbase(folder):
    """Whoever is signed in may get a comment by its id."""
    with offline(), pocketbase(folder) as server, server.loosened("comments", "view"):
        server.give_each_account_records()
        yield {user: Account(server.url, token) for _, user, token in server.accounts}, _description()


def _description():
    """Each collection's list, linked to its get. Given the deletes, Schemathesis would empty the accounts."""

    def get(name, schema, **more):
        done = {"description": "done", "content": {"application/json": {"schema": schema}}, **more}
        return {"get": {"operationId": name, "responses": {"200": done, "404": {"description": "absent"}}}}

    paths, text = {}, {"type": "string"}
    record = {"type": "object", "properties": dict.fromkeys(("id", "owner", "title", "text"), text)}
    page = {"type": "object", "properties": {"items": {"type": "array", "items": record}}}
    for name in COLLECTIONS:
        link = {"operationId": f"get_{name}", "parameters": {"id": "$response.body#/items/0/id"}}
        paths[f"/api/collections/{name}/records"] = get(f"list_{name}", page, links={"get": link})
        paths[f"/api/collections/{name}/records/{{id}}"] = get(f"get_{name}", record) | {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": text}]
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "PocketBase", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
