"""Slots' names, and the keys that say how an operation is crossed."""

import pytest

from tenantbleed.plan.slots import parse_slot, places_of, slot_name
from tests.support.plan_files import TARGET, load, problems

FILES = (
    TARGET
    + """
[resources.file.ops.write]
request = "POST /files"
id = "id"

[resources.base.ops.write]
request = "POST /bases"
json = { name = "{title}" }
id = "id"

[resources.base.ops.attach]
request = "POST /bases/{id}/files"
json = { files = [{ id = "{file.id}" }], "a.b" = "file-{file.id}" }
changes = true
capture = { link = "id" }
slots = { "query.as" = "{user}" }

[resources.base.ops.detach]
request = "DELETE /links/{link}"
changes = true
after = ["attach"]
"""
)


@pytest.mark.parametrize(
    ("place", "path", "name"),
    [
        ("path", ("file.id",), "path.file.id"),
        ("body", ("files", 0, "id"), "body.files[0].id"),
        ("body", (0, "a.b"), 'body[0]["a.b"]'),
        ("query", ("filter[owner]",), "query.filter[owner]"),
    ],
)
def test_a_name_gives_its_place_back(place, path, name):
    assert slot_name(place, path) == name
    assert parse_slot(name) == (place, path)


def test_every_place_with_a_placeholder_is_listed(tmp_path):
    plan = load(tmp_path, FILES)
    assert {slot.name: slot.template for slot in places_of(plan.ops["base.attach"], plan.target)} == {
        "path.id": "{id}",
        "header.X-Tenant": "{tenant}",
        "header.X-User": "{user}",
        "body.files[0].id": "{file.id}",
        'body["a.b"]': "file-{file.id}",
        "query.as": "{user}",
    }
    assert plan.resources["base"].parents == ()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"query.as"', '"as"', "is not a slot's name"),
        ('"query.as"', '"body..x"', "is not a slot's name"),
        ('"query.as"', '"header.Authorization"', "is no header that holds an id"),
        ('as" = "{user}"', 'as" = "ann"', "must hold an id"),
        ('as" = "{user}"', 'as" = "{content}"', "must hold an id"),
        ('as" = "{user}"', 'as" = "{folder.id}"', "names an unknown resource"),
        ('after = ["attach"]', 'after = ["atach"]', "Did you mean `attach`?"),
        ('after = ["attach"]', "", "{link} has no value here"),
        ("changes = true\nafter", "after", "add changes = true"),
        ('"POST /files"', '"POST /files"\nchanges = true', "fits only an operation with a name of its own"),
        ('"POST /files"\nid = "id"', '"POST /files"', "never sends {content}"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    assert old in FILES
    assert any(message in line for line in problems(tmp_path, FILES.replace(old, new)))
