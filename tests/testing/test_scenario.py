import re

import pytest

from tenantbleed.testing import DEFAULT_TENANTS, IsolationScenario, sentinel_for


def test_tenants_default_and_keep_their_order():
    assert IsolationScenario.confusable().tenants == DEFAULT_TENANTS
    assert IsolationScenario.confusable("b", "a", "b").tenants == ("b", "a")


@pytest.mark.parametrize("tenants", [("a",), ("a", "a"), ("a", ""), ("a", 1), (["a", "b"],)])
def test_two_distinct_names_are_needed(tenants):
    with pytest.raises(ValueError, match="tenant"):
        IsolationScenario.confusable(*tenants)


def test_fixtures_differ_in_their_sentinels_alone():
    scenario = IsolationScenario.confusable("a-b", "a_b", "A-B", "é")
    blanked, sentinels = set(), set()
    for fixture in map(scenario.fixture, scenario.tenants):
        text = repr((fixture.documents, fixture.profile, fixture.cache_input, fixture.cache_output))
        assert all(each in text and re.fullmatch("[a-z0-9]+", each) for each in fixture.sentinels)
        blanked.add(re.sub("|".join(fixture.sentinels), "", text))
        sentinels |= fixture.sentinels
    assert (len(blanked), len(sentinels)) == (1, 12)


def test_a_sentinel_depends_on_name_and_kind_alone():
    first, second = IsolationScenario.confusable("a", "b"), IsolationScenario.confusable("c", "d", "a")
    assert first.sentinel_for("a", "cache") == second.sentinel_for("a", "cache") == sentinel_for("a", "cache")
    assert sentinel_for("a", "cache") == "zqvkwj34deb6a160a40ec83b87cfedb66a62f92d4944"


def test_unknown_kinds_and_tenants_are_named():
    with pytest.raises(ValueError, match=r"'doc'.*document, profile, cache"):
        sentinel_for("a", "doc")
    with pytest.raises(ValueError, match="unknown tenant 'c'"):
        IsolationScenario.confusable("a", "b").fixture("c")
