from tenantbleed.model.documents import leaves, walk


def test_a_walk_gives_each_value_after_what_holds_it():
    document = {"a": [1, {"b": None}], "c": {}}
    assert [path for path, _ in walk(document)] == [(), ("a",), ("a", 0), ("a", 1), ("a", 1, "b"), ("c",)]
    assert list(leaves(document)) == [(("a", 0), 1), (("a", 1, "b"), None)]
    assert list(leaves("bare")) == [((), "bare")]


def test_a_walk_ends_however_deep_or_long_the_document():
    endless = []
    endless.append(endless)
    assert len(list(walk(endless))) < 100
    assert len(list(walk(list(range(100)), most=10))) == 10
