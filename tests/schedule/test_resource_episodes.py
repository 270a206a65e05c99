"""What a neighbour borrows, and how the sweep grows with a plan's resources."""

from collections import Counter

import pytest

from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule

_RESOURCE = """
[resources.NAME.ops]
write = { request = "POST /NAME", json = { text = "{content}" }, id = "id" }
get = { request = "GET /NAME/{id}", records = "{id: id, content: text}" }
delete = { request = "DELETE /NAME/{id}" }
"""
_MEMBERS = '[resources.members.ops.list]\nrequest = "GET /orgs/{tenant}/users/{user}/members"'


def sweep(directory, headers, resources, *, tokens="abcd", **options):
    users = ("acme,ann", "acme,al", "zenith,bob", "zenith,bea")
    rows = [f"{user},key-{token}-90f1" for user, token in zip(users, tokens, strict=True)]
    (directory / "accounts.csv").write_text("\n".join(["tenant,user,token", *rows]))
    (directory / "plan.toml").write_text(
        f'[target]\nurl = "http://127.0.0.1:1"\nisolates = ["tenant", "user"]\nheaders = {{ {headers} }}\n'
        f'[identities]\nfile = "accounts.csv"\n{resources}'
    )
    schedule = Schedule(load_plan(directory / "plan.toml"), 1, **options)
    return [step for number in range(schedule.sweep_size) for step in schedule.episode(number).steps]


@pytest.mark.parametrize(
    ("headers", "tokens", "expected"),
    [
        ('Authorization = "Bearer {token}"', "abcd", {"tenant", "user"}),
        ('Authorization = "Bearer {token}"', "aabb", {"tenant"}),
        ('X-Tenant = "{tenant}", X-User = "{user}"', "abcd", set()),
    ],
    ids=["a-key-for-each-user", "a-key-for-each-tenant", "no-credential"],
)
def test_an_id_is_borrowed_only_where_a_credential_tells_the_callers_apart(
    tmp_path, headers, tokens, expected
):
    steps = sweep(tmp_path, headers, _MEMBERS, tokens=tokens)
    assert {name for step in steps for name in step.borrows} == expected


@pytest.mark.parametrize(
    ("header", "places"),
    [("", set()), (', X-Org = "{tenant}"', {"header.X-Org"})],
)
def test_an_id_that_is_sent_twice_is_borrowed_in_each_place(tmp_path, header, places):
    steps = sweep(tmp_path, 'Authorization = "Bearer {token}"' + header, _MEMBERS)
    assert {step.slot for step in steps if step.slot} == {"path.tenant", "path.user", *places}


def test_the_sweep_grows_no_faster_than_the_routes(tmp_path):
    def steps_for(count):
        resources = "".join(_RESOURCE.replace("NAME", f"kind{number}") for number in range(count))
        return Counter(step.op for step in sweep(tmp_path, 'Authorization = "Bearer {token}"', resources))

    few, many = steps_for(2), steps_for(8)
    assert len(many) == 4 * len(few) and many.total() <= 4.05 * few.total()
