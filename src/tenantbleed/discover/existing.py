"""What the accounts held before the discovery, and whether any of it has moved since."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tenantbleed.check.locating import id_names, may_be_id
from tenantbleed.discover.pool import Kind
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.model.documents import JsonPath, leaves, walk
from tenantbleed.model.episodes import Principal
from tenantbleed.model.history import StoredRecord
from tenantbleed.plan.openapi.naming import identity_in
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.openapi.words import singular, words
from tenantbleed.records.existing import Existing

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:|.* ago$|.*[?&](sig|token|expires|x-amz)", re.IGNORECASE)


@dataclass(eq=False)
class View:
    """One list of one account, as it was at the start."""

    route: Route
    principal: Principal
    keys: dict[str, Any]
    answer: Answer

    def __post_init__(self) -> None:
        self.start_from(self.answer)

    def start_from(self, answer: Answer) -> None:
        rows = self.records(answer)
        self.ids = {str(row.id) for row in rows}
        self.existing = Existing(rows, len(rows))

    def records(self, answer: Answer) -> list[StoredRecord]:
        return [StoredRecord(row[name], _text_of(row)) for _, row, name in rows_in(answer, self.route)]

    def has_moved(self, answer: Answer) -> bool:
        """A list that shows only its newest rows loses old ones to the run's, but it does not get shorter."""
        moved = self.existing.compare(self.records(answer)) if answer.worked else None
        return bool(moved and (moved.changed or (moved.missing and moved.is_shorter)))

    def was_consumed(self, again: Answer) -> bool:
        return again.worked and self.ids.isdisjoint(str(row.id) for row in self.records(again))


class ExistingData:
    def __init__(self) -> None:
        self.views: list[View] = []  # every read that needs no id, for each account
        self.watched: list[View] = []

    def watch(self, changed_nouns: set[str]) -> None:
        """Picks the fewest lists that show every row of a kind that some route can change."""
        covered: set[tuple[Principal, str, str]] = set()
        for view in sorted(self.views, key=lambda each: -len(each.ids)):
            nouns = [noun for noun in view.route.nouns if noun in changed_nouns and not identity_in(noun)]
            rows = {(view.principal, nouns[-1], each) for each in view.ids if nouns}
            if not rows <= covered:
                covered |= rows
                self.watched.append(view)

    def of(self, noun: str) -> list[View]:
        return [view for view in self.views if view.route.effect.noun == noun]

    def had(self, kind: Kind, record_id: Any) -> bool:
        """A child's number is its parent's own, so only a list of all such records can speak of it."""
        is_global = not kind.parents or not str(record_id).isdigit()
        own = [view for view in self.of(kind.noun) if view.principal == self.views[0].principal]
        is_same_field = plain(str(kind.id_path[-1])) in id_names(kind.noun) if kind.id_path else True
        return is_global and is_same_field and any(str(record_id) in view.ids for view in own)

    def lists(self, noun: str, value: Any) -> bool:
        return any(str(value) in view.ids for view in self.views if noun in view.route.nouns)

    def mentions(self, value: Any) -> bool:
        return any(str(value) in view.answer.text for view in self.views)

    def keys_in_use(self, noun: str, field: str) -> list[str]:
        """The field's values in existing records, if no two share one, so that it may be their key."""
        for view in self.of(noun)[:1]:
            used = [
                str(value).lower() for path, value in leaves(view.answer.documents) if path[-1:] == (field,)
            ]
            return used if len(set(used)) == len(used) else []
        return []


def rows_in(answer: Answer, route: Route) -> Iterator[tuple[JsonPath, dict[str, Any], str]]:
    """Each item of an outermost list that has an id, with its path in its document and the id's name."""
    names = (*id_names(route.effect.noun), "token", "slug", "name")
    for document in answer.documents:
        for path, row in walk(document):
            if (
                isinstance(row, dict)
                and [type(key) for key in path].count(int) == 1
                and type(path[-1]) is int
            ):
                fields = {plain(name): name for name, value in row.items() if may_be_id(value)}
                yield from [(path, row, fields[name]) for name in names if name in fields][:1]


def _text_of(row: dict[str, Any]) -> str:
    """Times, counts and what the row says of its author all change by themselves."""
    return repr(
        [
            (path, value)
            for path, value in leaves(row)
            if isinstance(value, str | bool)
            and not _TIME.match(str(value))
            and not any(map(_is_person, path[:-1]))
        ]
    )


def _is_person(key: str | int) -> bool:
    return any(identity_in(singular(word)) or word in ("author", "creator", "by") for word in words(str(key)))
