"""The fields by which a service's reply says whose a record is."""

import re
from collections.abc import Collection
from operator import itemgetter
from typing import Any

from tenantbleed.model.documents import JsonPath, leaves, walk
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.schedule.crossings import SHARING

OwnerFields = dict[tuple[str, ...], str | int]  # by the path from the record

# A service's own number for a user or a tenant is not in the plan, so only its name can tell it.
_OWNER = re.compile(
    r"(owner|owned_?by|user|tenant|org|organi[sz]ation|account|author|creator|created_?by|workspace|team"
    r"|company|customer)_?(id|uid|uuid)?",
    re.IGNORECASE,
)
_JOINT = re.compile(r"[/:|#]+")  # as in the namespace `acme/ann`
_DEEPEST = 3
_MOST_FIELDS = 16


def owner_fields(
    documents: list[Any],
    record_id: Any,
    words: list[str],
    ids: Collection[Any],
    parents: Collection[str] = (),
) -> OwnerFields:
    """Of the record with this id or one of these words. `ids` are the owner's, as far as they are known."""
    objects = sorted(
        ((len(path), each) for path, each in walk(documents) if isinstance(each, dict)), key=itemgetter(0)
    )
    record = next((each for _, each in objects if _is_record(each, record_id, words)), {})
    known, found = {str(each) for each in ids if each is not None}, OwnerFields()
    for place, value in leaves(record):
        path = tuple(key for key in place if isinstance(key, str))
        if path != place or len(path) > _DEEPEST or type(value) not in (str, int) or value == "":
            continue
        name = path[-2] if len(path) > 1 and path[-1] == "id" else path[-1]
        # A small number may equal a known id by chance.
        is_telling = isinstance(value, str) or name.lower().endswith("id") or name.lower() in parents
        is_known = str(value) in known and is_telling
        is_known |= len(pieces := _JOINT.split(str(value))) > 1 and known.issuperset(pieces)
        is_kept_out = path == ("id",) or any(SHARING.search(key) or is_secret_name(key) for key in path)
        if (is_known or _OWNER.fullmatch(name)) and not is_kept_out and len(found) < _MOST_FIELDS:
            found[path] = value
    return found


def flat(fields: OwnerFields) -> dict[str, Any]:
    return {path[-1]: value for path, value in fields.items() if _OWNER.fullmatch(path[-1]) or len(path) == 1}


def in_a_body(fields: OwnerFields) -> OwnerFields:
    """Also those such as `owner.id` or `scope.tenant`. An id goes alone, and metadata has its own step."""
    nested: OwnerFields = {
        path: value
        for path, value in fields.items()
        if len(path) == 2
        and "meta" not in path[0].lower()
        and (path[1] == "id" or (path[0], "id") not in fields)
    }
    return {**{(name,): value for name, value in flat(fields).items()}, **nested}


def beside_the_text(template: Any) -> JsonPath:
    """Where the object that has the record's text is, in the plan's body."""
    paths = (path for path, value in leaves(template) if names_in(value) & {"content", "title"})
    path = next(paths, ())
    return path[: max((depth for depth, key in enumerate(path) if isinstance(key, str)), default=0)]


def _is_record(candidate: dict[str, Any], record_id: Any, words: list[str]) -> bool:
    if record_id is not None and str(candidate.get("id")) == str(record_id):
        return True
    return any(word in text.lower() for text in candidate.values() if isinstance(text, str) for word in words)
