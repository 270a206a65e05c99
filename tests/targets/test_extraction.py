import jmespath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenantbleed.targets.extraction import compile_lookup

DOCUMENTS = st.recursive(
    st.sampled_from([None, 0, False, "", "text"]),
    lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"a": inner}, optional={"b": inner}),
    max_leaves=10,
)
STEPS = [".a", ".b", "[0]", "[-1]", "[]", "[*]", ".{a: b, b: a.a}", " | a", "[1:]", ".*", "[?a]"]
EXPRESSIONS = st.builds(
    lambda start, steps: start + "".join(steps),
    st.sampled_from(["a", "@", "[]", "[0]", "{a: a}"]),
    st.lists(st.sampled_from(STEPS), max_size=3),
)


@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(EXPRESSIONS, min_size=4, max_size=4), DOCUMENTS)
def test_lookups_agree_with_the_library(expressions, document):
    for expression in expressions:
        assert compile_lookup(expression)(document) == jmespath.search(expression, document)


@pytest.mark.parametrize("expression", ["length(a)", "a > b", "no_such_function(a)"])
def test_an_expression_that_does_not_fit_gives_nothing(expression):
    assert compile_lookup(expression)({"a": 1, "b": "text"}) is None
