"""What a route's path, operation id and summary say that it does."""

import re
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise, takewhile

from tenantbleed.plan.openapi.description import Endpoint
from tenantbleed.plan.openapi.words import singular, word_set, words

READS = word_set(
    "get list search query find lookup fetch retrieve show read view describe count info detail scroll "
    "recall return inspect browse preview recommend"
)
# In a GET these read too. With another method they may store or start something.
LOOKS = word_set("download export check compare render stream serve suggest provide display obtain give")
ARTICLES = word_set("a an the all every any your")
NOUN_ENDING = re.compile(r"..(..ed|ing|ion|ment|[ae]nce|age|ess|ity|[ao]ry|data)$")
CREATES = word_set("create new add insert upload import remember memorize save store post submit generate")
UPDATES = word_set("update edit patch modify set rename replace change upsert overwrite")
DELETES = word_set("delete del rm remove destroy forget erase")
# These work on everything within reach, unless the request confines them to one record.
SWEEPS = word_set(
    "reset purge clear wipe flush drop truncate empty prune cleanup clean vacuum seed populate init "
    "initialize migrate cron reindex rebuild reload restart reboot shutdown restore recover sync rollback "
    "invalidate evict recalculate recompute rescan expire"
)
ACTS = word_set(
    "mark pop take consume dequeue ack acknowledge toggle cancel revoke rotate refresh regenerate trigger "
    "execute send resend approve reject accept confirm verify activate deactivate enable disable subscribe "
    "unsubscribe move merge publish unpublish unarchive unshare unpin unlock unload increment redeem kill "
    "dismiss assign install uninstall validate"
)
# These are nouns as often as verbs: `GET /archive` may list an archive, or fill it.
WEAK_ACTS = word_set(
    "archive share pin star like vote follow leave lock claim close start stop run process clone copy fork "
    "duplicate next trash test retry complete apply load new post store import upload set change patch "
    "generate"
)
CHANGES = CREATES | UPDATES | DELETES | SWEEPS | ACTS | WEAK_ACTS
SURE_CHANGES = CHANGES - WEAK_ACTS
VERBS = READS | CHANGES

_JOINERS = word_set("by to for from in of with")
_FILLERS = word_set("all bulk batch many one id api and or")
_TAKES = word_set("take accept")  # in a description, these introduce the parameters
_BEFORE_VERBS = word_set("and or then also will this it endpoint route")
_OBJECTS = word_set("db database all data cache table tables index read")
_ENDINGS = re.compile(
    r".?|e?[ds]|ings?|ees?|[eo]?rs?|(at)?ions?|als?|able|ments?|ance|[dr]?(at|by|on)|y|ies|ed.*"
)
_PARAMETER = re.compile(r"\{[^{}]*\}")


@dataclass(frozen=True)
class Wording:
    path: list[str]  # the path's words
    head: list[str]  # those before the first parameter that names a record
    last: list[str]  # those of the last segment that has any
    stated: list[str]  # the verbs that lead the summary and the operation id
    further: list[str]  # changes that they or the description add, as in "Get or create"
    summary: list[str]
    noun: str  # what the route is about


def wording_of(endpoint: Endpoint, records: list[str], nouns: frozenset[str]) -> Wording:
    """`records` are the path's parameters that name a record, and `nouns` what the API's routes address."""

    def split(path: str) -> list[str]:
        return [part for word in route_words(path) for part in _apart(word, nouns)]

    path = endpoint.path
    first = min((path.find(f"{{{name}}}") for name in records), default=len(path))
    segments = [said for segment in re.split(r"[/.:]", path) if (said := split(segment))]
    summary = words(endpoint.summary.partition("\n")[0])
    # A generated operation id starts with the method, which says nothing more.
    name = [part for word in words(endpoint.name) for part in _apart(word, nouns)]
    is_generated = name[:1] == [endpoint.method.lower()] and {*name[1:]} - {"by"} <= {*words(path)}
    sentences = [words(each) for each in re.split(r"[.\n]", endpoint.summary)[:4]]
    stated = _leading(summary) + ([] if is_generated else _leading(name))
    further = []
    for sentence in (name, *sentences):
        joined = (_stem(word) for before, word in pairwise(sentence) if before in _BEFORE_VERBS)
        further += [word for word in (*joined, *_leading(sentence)) if word in SURE_CHANGES - _TAKES]
    last = segments[-1] if segments else []
    noun = endpoint.noun or _noun(segments) or singular("".join(last[-1:]))
    return Wording(split(path), split(path[:first]), last, stated, further, summary, noun)


def route_words(path: str) -> list[str]:
    """Without the parameters, and without what generators pad names with, as in `create_notes_item`."""
    said = []
    for segment in _PARAMETER.sub("/", path).split("/"):
        for before, word in pairwise(["", *words(segment)]):
            is_padding = word in ("item", "items", "record", "records") and singular(before) != before
            said += [] if is_padding or word in ("one", "pk") else [word]
    return said


def with_nouns(endpoints: list[Endpoint]) -> list[Endpoint]:
    """Tools or fields such as `remember` and `forget` are about the one thing that the others name."""
    names = [route_words(each.path) for each in endpoints]
    columns = takewhile(
        lambda column: len({*column}) == 1 and column[0] not in VERBS, zip(*names, strict=False)
    )
    prefix = [column[0] for column in columns]  # such as a product's name
    nouns = [_noun([name[len(prefix) :]]) for name in names]
    takers = (
        (noun, name) for each, noun, name in zip(endpoints, nouns, names, strict=True) if each.body.schema
    )
    stored = {noun for noun, name in takers if (CREATES | DELETES | {"get"}).intersection(name)}
    only = next((min(each) for each in ({*nouns} - {""}, stored - {""}) if len(each) == 1), "")
    implied = only or _noun([prefix]) or "memory"
    return [
        each if noun else replace(each, noun=implied) for each, noun in zip(endpoints, nouns, strict=True)
    ]


def _noun(segments: list[list[str]]) -> str:
    """The last word that is no verb. In `sendMessageToRoom`, the room only says where."""
    said = [word for each in segments for word in takewhile(lambda word: word not in _JOINERS, each)]
    return singular(next((word for word in reversed(said) if word not in VERBS and word not in _FILLERS), ""))


def _leading(sentence: list[str]) -> list[str]:
    """The verb that a sentence starts with, as in "Permanently deletes"."""
    rest = dropwhile(lambda word: word == "the" or (word.endswith("ly") and word not in VERBS), sentence)
    first = next(rest, "")
    # "Updates of a project" and "Runs" name things, where "Updates a project" does something.
    is_noun = first.endswith("s") and next(rest, "of") in ("of", "for", "by", "in", "list")
    return [verb] if (verb := _stem(first)) in VERBS and not is_noun else []


def _stem(word: str) -> str:
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    return next((form for form in forms if form in VERBS), word)


def _apart(word: str, nouns: frozenset[str]) -> list[str]:
    """`createdb` is two words, but `created` and `address` are one each."""
    if word in VERBS:
        return [word]
    for cut in range(2, min(len(word) - 1, 30)):
        start, end = word[:cut], word[cut:]
        for verb, rest in ((start, end), (end, start)):
            if verb not in SURE_CHANGES:
                continue
            is_thing = rest in _OBJECTS or singular(rest) in nouns
            if is_thing or (len(verb) > 4 and len(rest) > 2 and not _ENDINGS.fullmatch(rest)):
                return [start, end]
    return [word]
