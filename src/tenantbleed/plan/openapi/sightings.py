"""The values that a recording holds: which are somebody's own, and which reply first gave each id."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

from tenantbleed.model.documents import JsonPath, leaves
from tenantbleed.plan.openapi.har import Call
from tenantbleed.plan.openapi.wording import VERBS
from tenantbleed.plan.openapi.words import singular, word_set, words

_MOST_VALUES = 20_000  # of one document
_MOST_IDS = 300_000
_MOST_SIGHTINGS = 6  # of one value
_SHORT = 8  # an id of fewer characters may belong to several kinds of record
_ID_KEYS = word_set("id ids uuid uid guid pk identifier slug key number handle command token")
_NAME_KEYS = word_set("name username login nickname email title label subject alias")
_CHOICE_KEYS = word_set(
    "type kind role visibility privacy access scope permission status state mode format sort order direction "
    "action op level priority language object by"
)
_PATH_WORDS = word_set("me my self current all bulk batch id login logout signin signout signup")
_WORD = re.compile(r"[$@_]{0,2}[A-Za-z][A-Za-z0-9_.:\[\]-]{0,60}")
_GENERATED = re.compile(r"[0-9]{3}|[0-9][A-Za-z]+[0-9]+[A-Za-z]|[0-9a-f]{16}|(?:[A-Z]{2,}[a-z]+){2}")
_PREFIXED = re.compile(r"([A-Za-z]{1,12}[-_:/]){1,2}")


def is_word(text: str) -> bool:
    """Whether an API's author might have written it, where an id is generated."""
    is_mixed = len(text) >= _SHORT and text.isalnum() and re.search(r"[0-9].*[A-Za-z].*[0-9]", text)
    return bool(_WORD.fullmatch(text)) and not (_GENERATED.search(text) or is_mixed)


@lru_cache(maxsize=4096)
def key_kind(key: str) -> str:
    """What a field of this name holds: an "id", a "name", a "choice" or other "text"."""
    last = "".join(words(key)[-1:])
    kinds = {"id": _ID_KEYS, "name": _NAME_KEYS, "choice": _CHOICE_KEYS}
    return next((kind for kind, keys in kinds.items() if last in keys), "text")


class Sightings:
    def __init__(self, calls: list[Call]) -> None:
        self._order = {call: index for index, call in enumerate(calls)}
        self._given: dict[str, list[tuple[Call, JsonPath]]] = defaultdict(list)
        self._own: set[str] = set()  # ids and names, in lower case
        self._said: set[str] = set()  # other single words
        self._keys: set[str] = set()
        self._senders: dict[str, Call] = {}  # the first call that sent each value
        for call in calls:
            # The word before a UUID says what kind of record that is.
            self._keys.update(re.findall(r"/([a-z_-]+)/[0-9a-f]{8}-", call.path))
            self._note(call.body()[2], call, is_reply=False)
            for document in call.replies():
                self._note(document, call, is_reply=True)

    def is_data(self, segment: str, before: str) -> bool:
        """Whether a segment of a path is a value. `before` is the word that it follows, if any."""
        said = segment.lower()
        if not is_word(segment):
            return True
        if not before or said in VERBS | _PATH_WORDS or re.fullmatch(r"v[0-9][a-z0-9]*", said):
            return False
        if said in self._own or said in self._keys:
            return said in self._own
        # After a plural stands one of the things, as in /projects/roadmap, even if no body showed its name.
        is_label = said.endswith(("s", "ed")) or not VERBS.isdisjoint(words(segment)[:1])
        follows_plural = singular(before) not in ("_".join(words(before)), singular(segment))
        return said in self._said or (follows_plural and not is_label)

    def is_field(self, key: str) -> bool:
        """An object may be keyed by ids or by people's names, which are no part of its shape."""
        return is_word(key) and (key.lower() not in self._own or key_kind(key) != "text")

    def is_constant(self, key: str, value: str) -> bool:
        """Whether a value is one of the API's own choices, such as `private`."""
        is_choice = re.fullmatch(r"[A-Za-z_]{1,24}|(text|application|image)/[a-z.+-]{1,30}", value)
        return key_kind(key) == "choice" and bool(is_choice) and value.lower() not in self._own

    def origin(self, value: str, name: str, call: Call) -> tuple[Call, JsonPath, str] | None:
        """The earlier reply that gave what `call` sends as `name`, the place in it, and the spelling."""
        prefix = _PREFIXED.match(value)
        starts = [0, prefix.start(1), prefix.end()] if prefix else [0]
        for start in sorted(set(starts), reverse=True):
            rest = value[start:]
            if start and (len(rest) < _SHORT or not self._is_plain(value[:start])):
                continue
            for giver, path in self._given.get(rest, ()):
                is_sure = len(rest) >= _SHORT or not rest.isdigit() or _is_about(name, giver, path)
                if is_sure and self._order[giver] < self._order[call]:
                    return giver, path, value[:start] + "{}"
        return None

    def is_chosen(self, value: Any, call: Call) -> bool:
        """Whether `call` made a record under an id of its own choice."""
        return isinstance(value, str) and any(
            giver is call for giver, _ in self._given.get(value.strip("/"), ())
        )

    def _is_plain(self, prefix: str) -> bool:
        return self._own.isdisjoint(words(prefix))

    def _note(self, document: Any, call: Call, *, is_reply: bool) -> None:
        for path, value in leaves(document, _MOST_VALUES):
            key = next((part for part in reversed(path) if type(part) is str), "")
            self._keys.add(key.lower())
            if type(value) not in (str, int) or len(text := str(value).strip("/")) > 100 or not text:
                continue
            kind = key_kind(key)
            if kind in ("id", "name") and not text.isdigit():
                self._own.add(text.lower().partition("@")[0] if "@" in text[1:] else text.lower())
            elif kind == "text" and text.isidentifier():
                self._said.add(text.lower())
            is_id = kind in ("id", "name") or (len(text) >= 16 and " " not in text and not is_word(text))
            if is_id and not is_reply:
                self._senders.setdefault(text, call)
            elif is_id and len(self._given) < _MOST_IDS and not self._is_echo(text, call, path):
                self._give(text, call, path)

    def _is_echo(self, value: str, call: Call, path: JsonPath) -> bool:
        """A reply that repeats a request gives no id, unless the client chose that of the record it made."""
        if value.isdigit() or value not in self._senders:
            return False
        is_records_own = len(path) <= 2 and str(path[-1]).lower() in _ID_KEYS | {"name"}
        return not (is_records_own and self._senders[value] is call)

    def _give(self, value: str, giver: Call, path: JsonPath) -> None:
        """The first sighting of a long id is enough. A small number is kept for each route that gives it."""
        seen = self._given[value]
        is_new = value.isdigit() and all((giver.path, path[-1:]) != (c.path, p[-1:]) for c, p in seen)
        if not seen or (is_new and len(seen) < _MOST_SIGHTINGS):
            seen.append((giver, path))


def _is_about(name: str, giver: Call, path: JsonPath) -> bool:
    """Whether a reply's number belongs to the kind of record that `name` speaks of."""
    keys = [word for part in path if isinstance(part, str) for word in words(part) if word not in _ID_KEYS]
    last = [word for word in words(giver.path) if word.isalpha()][-2:]
    return not {*map(singular, words(name))}.isdisjoint(map(singular, (*keys[-1:], *last)))
