"""Adds the ids in a reply to the pool."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tenantbleed.check.locating import is_field_name, may_be_id, spelt
from tenantbleed.discover.pool import Found, Id, free_name
from tenantbleed.discover.records import OWNER, TrialRecord
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.discover.workbench import Workbench
from tenantbleed.model.documents import JsonPath, leaves
from tenantbleed.plan.openapi.naming import identity_in, last_name
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.openapi.words import singular, words
from tenantbleed.plan.variables import as_literal
from tenantbleed.records.ids import is_unguessable

_DEEPEST = 4
_MOST_IDS = 40  # from one reply
_OWN_NAMES = ("id", "uuid", "uid", "slug", "number", "iid", "key")


def learn_ids(
    bench: Workbench, record: TrialRecord, route: Route, answer: Answer, after: str = ""
) -> dict[str, str]:
    """Gives the `capture` of the operation that was answered. `after` is its name, unless it is the write."""
    kind, pool, captures = record.kind, bench.pool, dict[str, str]()
    known = {str(value) for each in (record, *record.parents) for value in each.ids().values()}
    callers = _callers_ids(bench)
    with_text = {path[:-1] for path, value in leaves(answer.document) if record.holds(value)}
    for path, value in list(_candidates(answer))[:_MOST_IDS]:
        name = last_name(path)
        if (
            str(value) in callers
            and identity_in(name)
            and len(path) <= 2
            and not after
            and "name" not in name
        ):
            kind.owner_fields.setdefault(name, callers[str(value)])
        is_sibling = not after and path[:-1] == kind.id_path[:-1]
        # What wraps the write's reply, such as `data`, wraps the others too, and names no kind.
        is_wrapped = path[:-1] == kind.id_path[:-1] and route.verb != "read"
        holder = "" if is_wrapped else singular("".join(words(last_name(path[:-1]))[-1:]))
        noun = kind.noun if is_sibling else route.effect.noun if 0 in path[:2] or not holder else holder
        is_repeat = str(value) in known and (after or not is_sibling or path == kind.id_path)
        if not pool.is_wanted(noun, name):
            continue
        if is_repeat:
            # A write's `version_id` may turn out to be what a list calls the id of a `history`.
            same = [e for e in pool.found if e.id.kind is kind and e.id.is_unique and e.noun != noun]
            same = [e for e in same if record.stored.captures.get(e.capture) == value]
            pool.found += [replace(each, noun=noun, path=path) for each in same[:1]]
            continue
        is_derived = record.holds(value) or (kind.is_unique and str(record.id) in str(value))
        # A read may list what was made from the record, such as a document's chunks, beside its text.
        is_made = route.verb != "read" or (bench.survey.setting.disposable and path[:-1] in with_text)
        is_new = is_unguessable(value) and is_made and not bench.existing.mentions(value)
        is_new = is_new and str(value) not in callers and (len(path) == 1 or plain(name) in _OWN_NAMES)
        is_own = is_derived or is_new or (is_sibling and plain(name) in (*_OWN_NAMES, f"{kind.noun}id"))
        # A list inside a new record may also offer the account's own things, such as its templates.
        is_inner = bench.survey.setting.disposable and not bench.existing.lists(noun, value)
        said = [*words("" if is_sibling or len(words(name)) > 1 else noun), *words(name)]
        wish = "_".join([kind.name, *(said[1:] if said[0] == kind.noun and said[1:] else said)])
        capture = free_name([*pool.given, *(each.capture for each in pool.found)], wish)
        id = Id(f"{{{kind.name}.{capture}}}", kind, is_own, is_derived or is_new, is_inner, after)
        pool.found.append(Found(id, noun, path, type(value), capture))
        captures[capture] = as_literal(spelt(path), template=False)
        record.stored.captures[capture] = value
    return captures


def _candidates(answer: Answer) -> Iterator[tuple[JsonPath, Any]]:
    """Shallowest first. Only a list's first item counts, and a stream's first event with the field."""
    found: dict[JsonPath, Any] = {}
    for document in answer.pages[0].documents():
        for path, value in leaves(document):
            is_plain = all(key == 0 or (isinstance(key, str) and is_field_name(key)) for key in path)
            if path and len(path) <= _DEEPEST and is_plain and may_be_id(value) and "://" not in str(value):
                found.setdefault(path, value)
    return iter(sorted(found.items(), key=lambda leaf: len(leaf[0])))


def _callers_ids(bench: Workbench) -> dict[str, str]:
    """The placeholder for each of the owner's own ids and names."""
    tenant, user, *_ = bench.trial.identity(OWNER)
    learnt = bench.records.learnt.get(OWNER, {})
    own = {
        name: learnt[name]
        for name in learnt
        if any(Id(f"{{{name}}}") in e for e in bench.pool.callers.values())
    }
    return {str(value): f"{{{name}}}" for name, value in ({"tenant": tenant, "user": user} | own).items()}
