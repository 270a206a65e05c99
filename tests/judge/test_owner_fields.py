from tenantbleed.judge.owner_fields import beside_the_text, flat, in_a_body, owner_fields

REPLY = {
    "user_id": "outside the record",
    "note": {
        "id": 7,
        "text": "Bakodi says",
        "space": "acme",
        "createdBy": 41,
        "owner": {"id": 41, "avatar": "a.png"},
        "meta": {"user_id": "ann", "api_key": "ann"},
        "assignee": "ann",
        "shared_with": ["ann"],
        "stars": 3,
    },
}


def test_a_field_names_the_owner_by_its_value_or_by_its_name():
    fields = owner_fields([REPLY], None, ["bakodi"], ["acme", "ann", 3, None])
    assert fields == {("space",): "acme", ("createdBy",): 41, ("owner", "id"): 41, ("meta", "user_id"): "ann"}
    assert flat(fields) == {"space": "acme", "createdBy": 41, "user_id": "ann"}
    assert in_a_body(fields) == {
        ("space",): "acme",
        ("createdBy",): 41,
        ("user_id",): "ann",
        ("owner", "id"): 41,
    }


def test_an_owner_may_be_named_in_an_object_or_by_joined_ids():
    note = {"id": 7, "scope": {"org": "acme", "login": "ann"}, "space": "acme/ann", "path": "acme/7"}
    fields = owner_fields([note], 7, [], ["acme", "ann"])
    assert {("scope", "org"): "acme", ("scope", "login"): "ann"}.items() <= in_a_body(fields).items()
    assert flat(fields) == {"org": "acme", "space": "acme/ann"}


def test_a_reply_without_the_record_names_no_one():
    assert owner_fields([REPLY, "text", None], 8, ["zamelu"], ["ann"]) == {}


def test_fields_go_into_the_object_that_holds_the_text():
    template = {"options": {"wait": True}, "items": [{"note": {"text": "{content}"}}]}
    assert beside_the_text(template) == ("items", 0, "note")
    assert beside_the_text(None) == beside_the_text({"lines": ["{content}"]}) == ()


def test_a_small_number_is_the_owners_parent_under_that_parents_name():
    task = {"id": 7, "project": 3, "stars": 3}
    assert owner_fields([task], 7, [], [3], parents=["project"]) == {("project",): 3}
