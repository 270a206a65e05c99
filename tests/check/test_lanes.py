"""A large plan's resources are checked side by side."""

import re
from types import SimpleNamespace

from tenantbleed.check.walkthrough import in_lanes
from tests.bench import routes, waiting


def resource(name, *parents):
    return SimpleNamespace(name=name, parents=parents)


def test_a_record_with_two_parents_joins_their_lanes():
    others = [resource(f"other{n}") for n in range(30)]
    family = [resource("board"), resource("tag"), resource("card", "board"), resource("mark", "card", "tag")]
    lanes = in_lanes([*family[:1], *others, *family[1:]])
    assert len(lanes) == 4 and sum(map(len, lanes)) == 34
    assert [each for each in lanes[0] if each in family] == family


def test_a_small_plan_has_one_lane():
    resources = [resource(f"kind{n}") for n in range(9)]
    assert in_lanes(resources) == [resources]


def test_each_section_shows_its_own_request(cli):
    with waiting.service(SimpleNamespace(routes=100, delay=0.002, accounts=2), leaky=False) as (_, folder):
        assert cli("discover", folder / "start.toml", "--out", folder / "plan.toml").returncode == 0
        done = cli("check", folder / "plan.toml")
    assert done.returncode == 0, done.stdout
    sections = re.findall(
        r"^(\w+)\.\w+: ok\n.*?(?:GET|POST|PUT|PATCH|DELETE) (\S+)", done.stdout, re.M | re.S
    )
    assert len(sections) >= 4 * len(routes.kinds(100))
    assert [(name, path) for name, path in sections if name not in path] == []
