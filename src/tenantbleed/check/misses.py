"""Why a read did not show the record that was just written, with the key and the value that mend it."""

import asyncio
from collections.abc import Iterator
from math import ceil
from time import perf_counter
from typing import NamedTuple

from tenantbleed.check import diagnosis
from tenantbleed.check.diagnosis import Remark, Try
from tenantbleed.check.sections import PROBLEM, WARNING, Section
from tenantbleed.check.trials import Trials
from tenantbleed.judge.advice import advice_on, advice_on_paging
from tenantbleed.judge.paging import may_be_cut_off
from tenantbleed.model.episodes import Step
from tenantbleed.model.op_names import qualified, table_of
from tenantbleed.plan.abilities import Traits

_WINDOWS_TO_WAIT, _LONGEST_OVERTIME = 10, 30.0
_MOST_OTHER_RECORDS = 20
_WORDING = 'fixtures.wording = "My {topic} locker code is {word}."'


class Miss(NamedTuple):
    op: Traits
    fixture: int
    tried: Try
    section: Section


async def explain(trials: Trials, miss: Miss) -> Section | Miss:
    """Gives the miss back if neither its reply nor a longer wait explains it."""
    remarks = list(_in_the_reply(trials, miss)) or await _after_a_longer_wait(trials, miss)
    miss.section.lines += remarks
    return miss.section if remarks else miss


def _in_the_reply(trials: Trials, miss: Miss) -> Iterator[Remark]:
    op, fixture, tried, _ = miss
    plan, holds, record_id = trials.session.plan, trials.holds(fixture), trials.run.owned.id_of(fixture)
    if not tried.worked:
        return
    if holds(tried.text) or (op.extracts and tried.event.records is None):
        yield from diagnosis.of_read(plan.ops[op.name], tried, holds, record_id)
    elif _is_reworded(trials, fixture, tried):
        yield (
            PROBLEM,
            "The record shows, but without its marker: the service keeps it in its own words. "
            f"Set `target.rewords = true`, and word it as a fact that is kept whole: `{_WORDING}`",
        )
    elif tried.event.capped:
        yield (
            PROBLEM,
            f"The list is longer than max_pages, and the record was not on its first {plan.target.max_pages} "
            f"pages: {advice_on(tried.event, op.name, plan)}.",
        )


def _is_reworded(trials: Trials, fixture: int, tried: Try) -> bool:
    """A title, a query and an echo of either have the topic's first words too, but never its last."""
    topic = trials.run.binding.topic_of(fixture)
    texts = [(record.content or "").lower() for record in tried.event.records or ()]
    is_retold = any(text != topic.title and any(word in text for word in topic.words) for text in texts)
    return is_retold or topic.words[-1] in tried.text.lower()


def of_short_word(trials: Trials, fixture: int, tried: Try) -> Iterator[Remark]:
    """For a read that showed the record without its long marker. A title or a preview is no rewording."""
    binding, holds = trials.run.binding, trials.holds(fixture)
    yield "control", "It was recognised by a short word of its own."
    written = f"{binding.content(fixture)} {binding.title(fixture)} {binding.slug(fixture)}".lower()
    word = binding.word(fixture, "text")
    texts = [(r.content or "").lower() for r in tried.event.records or () if holds(r.content)]
    is_reworded = any(word in text and text.strip(" .…") not in written for text in texts)
    if is_reworded and not trials.session.plan.target.rewords:
        yield (
            WARNING,
            "The service dropped the long marker and reworded the text. Set `target.rewords = true`.",
        )


def _ages_to_read_at(window: float) -> Iterator[float]:
    """Seconds after the write. The plan alone decides them, so every machine sends as many reads."""
    age, last = window, min(_WINDOWS_TO_WAIT * window, window + _LONGEST_OVERTIME)
    while age < last:
        age = min(1.5 * age, last)
        yield age


async def _after_a_longer_wait(trials: Trials, miss: Miss) -> list[Remark]:
    window, interval = trials.session.abilities.window, trials.session.plan.consistency.interval
    written_at = trials.run.owned.records[miss.fixture].written_at
    for age in _ages_to_read_at(window):
        await asyncio.sleep(written_at + age - perf_counter())
        tried = await trials.once(Step(0, miss.op.name, "inspect", miss.fixture))
        if tried is None or not tried.is_answered:
            break
        if not tried.event.found:
            if remarks := list(_in_the_reply(trials, miss._replace(tried=tried))):
                return remarks
            continue
        took = tried.event.ended - written_at
        attempts = ceil(2 * took / interval)
        words = f"The index is slow: the record showed after {took:.1f} s, and a run waits {window:g} s."
        return [(PROBLEM, f"{words} Set `consistency.attempts = {attempts}`.")]
    return []


async def explain_elsewhere(trials: Trials, miss: Miss) -> Section:
    """Looks for the other resources' records in the read."""
    op, section, fixtures = miss.op, miss.section, trials.run.episode.fixtures
    others = [slot for slot in trials.run.owned.records if fixtures[slot].resource != op.resource]
    for slot in others[:_MOST_OTHER_RECORDS]:
        tried = await trials.once(Step(0, op.name, "inspect", slot))
        # A child's reply may well quote its parent, so a parent counts only if it comes as a record.
        is_parent = fixtures[slot].resource in op.parents
        if (
            tried
            and trials.holds(slot)(tried.text)
            and (not is_parent or (op.extracts and tried.event.found))
        ):
            there = table_of(qualified(fixtures[slot].resource, op.kind))
            section.add(
                PROBLEM,
                f"It reads the wrong resource: it shows what {qualified(fixtures[slot].resource, 'write')} "
                f"wrote. Move it to [{there}], or mend `request` in [{table_of(op.name)}].",
            )
            return section
    if miss.tried.worked:
        section.add(PROBLEM, _never_showed(trials, miss))
    return section


def _never_showed(trials: Trials, miss: Miss) -> str:
    steps, table = trials.run.episode.steps, table_of(miss.op.name)
    found = (steps[event.step] for event in trials.run.exchange.events if event.found)
    start = "The record that was just written never showed, even after a longer wait"
    if may_be_cut_off(miss.op, miss.tried.event):
        return f"{start}. It returned {miss.tried.event.size} others, so {advice_on_paging(miss.op.name)}."
    if reads := ", ".join(dict.fromkeys(step.op for step in found if step.fixture == miss.fixture)):
        return (
            f"{start}, though it did in {reads}. This may be a read of the wrong resource: mend `request` "
            f"and its fields in [{table}]. For a very slow index, raise `consistency.attempts`."
        )
    write = table_of(qualified(miss.op.resource, "write"))
    return (
        f"{start}, nor did any read show it. Compare `request` and its fields in [{write}] and [{table}]. "
        f"If the service keeps only facts, set `{_WORDING}`"
    )
