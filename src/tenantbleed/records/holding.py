"""What one read says of the record that an id names."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from tenantbleed.model.documents import leaves
from tenantbleed.model.problems import Problem
from tenantbleed.model.reply import Reply
from tenantbleed.records.ids import TOKEN, is_unguessable

_MOST_REMEMBERED = 4096


class Holding(IntEnum):
    """Where pages or reads differ, the highest stands."""

    UNKNOWN = 0
    NOTHING = 1
    OURS = 2
    BLANK = 3  # a record with no text
    ANOTHER = 4  # a record with none of the run's text
    MERGED = 5  # the run's text, beside text that the run did not write


class Additions:
    """Tells what a service adds to every text, such as a heading, from a record that a write merged into."""

    def __init__(self) -> None:
        self._first_seen: dict[tuple[frozenset[str], object], str] = {}
        self.usual: set[frozenset[str]] = set()

    def are_usual(self, words: frozenset[str], user: object, record_id: Any) -> bool:
        """A store that merges would not have kept two records of one user with the same words."""
        if len(self._first_seen) >= _MOST_REMEMBERED:
            self._first_seen.clear()
        is_second = self._first_seen.setdefault((words, user), str(record_id)) != str(record_id)
        if is_second and len(self.usual) < _MOST_REMEMBERED:
            self.usual.add(words)
        return words in self.usual


def holding(
    reply: Reply,
    record_id: Any,
    *,
    by_id: bool,
    anywhere: bool,
    is_ours: Callable[[str], bool],
    foreign_words: Callable[[str], frozenset[str]],
    is_usual: Callable[[frozenset[str], str], bool],
    question: str = "",
) -> Holding:
    """With `anywhere`, the run's text counts anywhere in the reply, if no record with text has the id.

    A search may repeat its `question`, which then shows no record.
    """
    if reply.outcome != "ok":
        return Holding.NOTHING if reply.problem is Problem.ABSENT else Holding.UNKNOWN
    records = reply.records()
    named = [r for r in records or () if by_id or (r.id is not None and str(r.id) == str(record_id))]
    texts = [record.content for record in named if record.content]
    if is_unguessable(record_id) and not is_ours(str(record_id)):
        texts = [text for text in texts if text != str(record_id)]  # a plan may map an id for want of a text
    if not texts and (by_id or anywhere):
        texts = [text for _, text in leaves(reply.documents()) if isinstance(text, str)]
        texts = [text for text in texts if is_ours(text.replace(question, ""))]
        # A link to the record repeats its name among the words of a host and a path, which are no one's text.
        texts = [text for text in texts if not _is_link(text, record_id)] or texts
    if not texts:
        return Holding.BLANK if named else Holding.UNKNOWN if records is None else Holding.NOTHING
    added = foreign_words(joined := "\n".join(texts))
    if not any(map(is_ours, texts)):
        return Holding.ANOTHER if added or any(map(TOKEN.search, texts)) else Holding.BLANK
    return Holding.MERGED if added and not is_usual(added, joined) else Holding.OURS


def _is_link(text: str, record_id: Any) -> bool:
    names_it = "://" in text or str(record_id) in text
    return names_it and "/" in text and len(text.split()) == 1
