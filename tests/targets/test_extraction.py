import pytest

from tenantbleed.targets.extraction import compile_lookup


@pytest.mark.parametrize("expression", ["length(a)", "a > b", "no_such_function(a)"])
def test_an_expression_that_does_not_fit_gives_nothing(expression):
    assert compile_lookup(expression)({"a": 1, "b": "text"}) is None
