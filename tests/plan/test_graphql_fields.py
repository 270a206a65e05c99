import json

import graphql
import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.effects import effect_of
from tenantbleed.plan.openapi.graphql_fields import field_endpoints, read_schema
from tenantbleed.plan.protocols.mcp import route_of
from tenantbleed.plan.schema import RequestSpec
from tests.support.filled import filled, slots_of

SDL = """
scalar UUID
interface Node { id: ID! }
enum Visibility { PRIVATE PUBLIC }
type User implements Node { id: ID!, name: String, note(id: ID!): Note, notes(first: Int = 9): [Note!]! }
type Note implements Node { id: ID!, text: String!, author: User, render(width: Int!): String }
type Clip implements Node { id: ID!, text: Int }
union Hit = Note | Clip
type Lookup { note(ID: UUID!): Note }
input Filter { and: [Filter!], folderId: ID }
input NoteInput { text: String!, visibility: Visibility!, links: [Link!] }
input Link { target: ID! }
type NoteMutations { delete(id: ID!): Boolean, purgeAll: Boolean }
type Query {
  me: User!, lookup: Lookup!, node(id: ID!): Node
  search(text: String!, where: Filter, first: Int! = 5): [Hit!]!
  resetDatabase: Boolean
}
type Mutation { createNote(input: NoteInput!): Note!, notes: NoteMutations!, listUsers: [User] }
"""


def described(tmp_path, text):
    (tmp_path / "schema.graphql").write_text(text)
    api = Description()
    api.endpoints = field_endpoints(read_schema(tmp_path / "schema.graphql"), "/graphql")
    return api


@pytest.mark.parametrize("introspected", [False, True])
def test_each_field_is_a_route_with_valid_documents(tmp_path, introspected):
    schema = graphql.build_schema(SDL)
    api = described(
        tmp_path, json.dumps({"data": graphql.introspection_from_schema(schema)}) if introspected else SDL
    )
    effects = {each.route: effect_of(api, each) for each in api.endpoints}
    assert {route: "withheld" if each.danger else each.verb for route, each in effects.items()} == {
        "MUTATION createNote": "create",
        "MUTATION notes.delete": "delete",
        "MUTATION notes.purgeAll": "withheld",
        "MUTATION listUsers": "withheld",
        "QUERY me": "read",
        "QUERY me.note": "read",
        "QUERY lookup.note": "read",
        "QUERY node": "read",
        "QUERY search": "read",
        "QUERY resetDatabase": "withheld",
    }
    for each in api.endpoints:
        for lean in (False, True):
            table = filled(api, each.route, lean=lean)
            assert graphql.validate(schema, graphql.parse(table["graphql"])) == []
            assert route_of(RequestSpec(**table)) == each.route
            assert ("purgeAll" in table["graphql"]) == each.route.endswith("purgeAll")


def test_nested_ids_are_slots(tmp_path):
    api = described(tmp_path, SDL)
    assert slots_of(api, "QUERY search")["body.where.and[0].folderId"].is_id
    assert filled(api, "MUTATION createNote", {"body.input.links[0].target": "{note.id}"})["variables"] == {
        "input": {"text": "{slug}", "visibility": "PRIVATE", "links": [{"target": "{note.id}"}]}
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("type Query {\n a: }", "line 2"),
        ("type Query { a: Missing }", "Missing"),
        ("type Note { id: ID }", "no query or mutation"),
        ('{"data": {"__schema": 7}}', "no whole GraphQL schema"),
        ("type Query { a: " + "[" * 9000, "is not a GraphQL schema"),
        ("input A { a: ID } type Query { a: A }", "is not a GraphQL schema"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_schema_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        described(tmp_path, text)
