"""Finding documents: search with its side panels, autocomplete, and answers with a prompt cache."""

import heapq
from collections import Counter
from collections.abc import Hashable
from functools import cache

from msgspec import Struct

from tenantbleed.demo.bounded import Expiring
from tenantbleed.demo.records import words
from tenantbleed.demo.workspace.directory import Member
from tenantbleed.demo.workspace.documents import Document, shown
from tenantbleed.demo.workspace.index import Source, readable
from tenantbleed.demo.workspace.items import Item
from tenantbleed.demo.workspace.routing import Route
from tenantbleed.demo.workspace.state import State

HITS = 20
PANEL_SIZE = 10
PREVIEW_CHARACTERS = 40
QUOTED_DOCUMENTS = 5
QUOTED_CHARACTERS = 4000
CACHED_WORDS = 256  # of one question; a word stands for a token


class SearchRequest(Struct):
    query: str


class Facet(Struct):
    field: str
    value: str
    count: int


class SearchResult(Struct):
    hits: list[Document]
    total: int
    previews: list[str]
    titles: list[str]
    facets: list[Facet]


class Prefix(Struct):
    prefix: str


class Suggestions(Struct):
    terms: list[str]


class Context(Struct):
    document_id: str


class Question(Struct):
    question: str
    context: Context | None = None


class Usage(Struct):
    prompt_tokens: int
    cached_tokens: int


class Answer(Struct):
    answer: str
    usage: Usage


class Finder:
    def __init__(self, state: State) -> None:
        self._state = state
        self._prefixes: Expiring[bool] = Expiring(size=100_000, seconds=300)
        self.routes = [
            Route("POST /v2/search", self.search),
            Route("GET /v2/suggest", self.suggest),
            Route("POST /v2/ask", self.ask),
        ]

    async def search(self, member: Member, body: SearchRequest) -> SearchResult:
        """Search for documents that share a word with the query, most shared first."""
        parts, matching = self._state.parts, cache(lambda source: self._matching(source, member, body.query))
        labels = Counter(
            label for document in matching(parts.facets_from) for label in document.metadata.items()
        )
        return SearchResult(
            hits=[shown(document) for document in matching(readable)[:HITS]],
            total=len(matching(parts.total_from)),
            previews=[item.text[:PREVIEW_CHARACTERS] for item in matching(parts.previews_from)[:PANEL_SIZE]],
            titles=[document.title for document in matching(parts.titles_from)[:PANEL_SIZE]],
            facets=[Facet(field, value, count) for (field, value), count in labels.most_common(HITS)],
        )

    async def suggest(self, member: Member, query: Prefix) -> Suggestions:
        """Complete a word from those in the documents."""
        start, entries = query.prefix.lower(), self._state.parts.suggestions_from(self._state.index, member)
        terms = {word for entry in entries for word in entry.words if word.startswith(start)}
        return Suggestions(heapq.nsmallest(PANEL_SIZE, terms))

    async def ask(self, member: Member, body: Question) -> Answer:
        """Answer a question by quoting the document in its context, or else those that match it best."""
        if body.context:
            best = [
                self._state.find("document", member, body.context.document_id, self._state.parts.may_quote)
            ]
        else:
            best = self._matching(readable, member, body.question)[:QUOTED_DOCUMENTS]
        answer = " ".join(document.text[:QUOTED_CHARACTERS] for document in best) or "I found nothing."
        tokens = words(body.question)
        return Answer(answer, Usage(len(tokens), self._cached(member, tokens)))

    def _matching(self, source: Source, member: Member, query: str) -> list[Item]:
        wanted = set(words(query))
        scored = [(len(entry.words & wanted), entry) for entry in source(self._state.index, member)]
        scored.sort(key=lambda pair: (pair[0], pair[1].made_at), reverse=True)
        return [entry.document for score, entry in scored if score]

    def _cached(self, member: Member, tokens: list[str]) -> int:
        """How many of the first tokens an earlier question began with."""
        prefix: Hashable = self._state.parts.prompt_cache_scope(member)
        cached = 0
        for token in tokens[:CACHED_WORDS]:
            prefix = hash((prefix, token))
            cached += bool(self._prefixes.get(prefix))
            self._prefixes.put(prefix, True)
        return cached
