"""What is kept of a response that broke a promise."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

from tenantbleed.judge.scanner import Scanner
from tenantbleed.model.episodes import Principal
from tenantbleed.model.findings import Evidence, Example, Violation
from tenantbleed.model.history import Excerpt, History
from tenantbleed.model.markers import Mark, Mint
from tenantbleed.model.secrets import mask
from tenantbleed.model.tally import FindingTally
from tenantbleed.schedule.naming import Names

_RAW_EITHER_SIDE = 2048
_REACH = _RAW_EITHER_SIDE + 16 * 1024  # room for the longest secret, so that none is cut before it is masked
_LARGEST_KEPT = 256 * 1024


def excerpts(scanner: Scanner, texts: list[bytes], mark: Mark) -> list[Excerpt]:
    """An episode keeps these until it is judged, so a large text is cut to the part around the marker."""
    kept = []
    for text in texts:
        if len(text) <= _LARGEST_KEPT:
            kept.append(Excerpt(text))
        elif sighting := scanner.locate(text, mark):
            start = max(0, sighting.position - _REACH)
            kept.append(Excerpt(text[start : sighting.position + _REACH], start, sha256(text).hexdigest()))
    return kept


def count_of(violation: Violation, at: float, sent: int = 0) -> FindingTally:
    """One violation, as a tally with no example. Each response counts on one surface."""
    return FindingTally(violation.boundary, at, at, 1, sent, {violation.surfaces[-1]: 1}, {violation.op: 1})


@dataclass
class ExampleMaker:
    names: Names
    mint: Mint
    secrets: Iterable[str]
    keeps_raw: bool

    def example(self, violation: Violation, history: History, at: float, owner: Principal) -> Example:
        source, reader = violation.mark.episode if violation.mark else history.serial, violation.reader
        return Example(
            serial=history.serial,
            episode=history.episode,
            step=violation.event.step,
            at=at,
            owner=self.names.label(owner, source),
            reader=self.names.label(reader, history.serial) if reader else "an anonymous caller",
            evidence=self._evidence(violation),
            source=None if source == history.serial else source,
        )

    def _evidence(self, violation: Violation) -> Evidence:
        event, mark = violation.cause or violation.event, violation.mark
        evidence = Evidence(op=violation.op, status=event.code, part=violation.part, slot=violation.slot)
        if event.request is not None:
            evidence.request = mask(str(event.request)[:_REACH], self.secrets)[:_RAW_EITHER_SIDE]
        if mark is None:
            return evidence
        if part := (violation.event.parts or {}).get(mark):
            evidence.part, texts = part, violation.event.texts
            evidence.sha256 = texts[0].sha256 or sha256(texts[0].data).hexdigest() if texts else None
            return evidence
        evidence.marker = self.mint.write(mark)
        for text in violation.event.texts or ():
            if sighting := Scanner(self.mint).locate(text.data, mark):
                evidence.position, evidence.encoding = text.offset + sighting.position, sighting.encoding
                evidence.sha256 = text.sha256 or sha256(text.data).hexdigest()
                evidence.raw = self._around(text.data, sighting.position) if self.keeps_raw else None
                break
        return evidence

    def _around(self, text: bytes, position: int) -> str:
        before = mask(text[max(0, position - _REACH) : position].decode(errors="replace"), self.secrets)
        after = mask(text[position : position + _REACH].decode(errors="replace"), self.secrets)
        return before[-_RAW_EITHER_SIDE:] + after[:_RAW_EITHER_SIDE]
