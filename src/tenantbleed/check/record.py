"""One record of one resource: it is written, read everywhere, changed and deleted."""

from msgspec.structs import replace

from tenantbleed.check import diagnosis, misses, transcript
from tenantbleed.check.diagnosis import Try
from tenantbleed.check.misses import Miss
from tenantbleed.check.sections import PROBLEM, WARNING, Section
from tenantbleed.check.trials import Trials
from tenantbleed.model.episodes import Fixture, Step
from tenantbleed.plan.abilities import ResourceOps, Traits

_MOST_ASKS = 3  # each may be billed
_TELEMETRY = ("spans", "events")


class RecordCheck:
    def __init__(self, trials: Trials, resource: ResourceOps) -> None:
        self._trials, self._run, self._plan = trials, trials.run, trials.session.plan
        self.resource, topic = resource, len(trials.run.episode.fixtures)
        self._plain = Fixture(0, topic=topic, resource=resource.name, distinct=bool(resource.name))
        self.fixture = self._run.binding.add(replace(self._plain, is_parent=bool(resource.children)))
        self._texts = [self.fixture]  # the fixtures whose text the record has held
        self._witnesses: dict[str, bool] = {}  # the reads that showed the record, and whether by its text
        self.was_stored = self.is_undeleted = False

    async def write(self) -> Section:
        name = self.resource.kinds["write"].name
        section, tried = await self._change(Step(0, name, "store", self.fixture, carries=self.fixture))
        if tried and tried.worked:
            self.was_stored, record = True, self._run.owned.records[self.fixture]
            section.add("id", *([] if record.id is None else [str(record.id)]))
            section.add("captured", *(f"{{{name}}}" for name in record.captures))
            section.lines += diagnosis.of_write(self._plan.ops[name], tried, record.id, record.captures)
        return section

    async def read(self, op: Traits) -> Section | Miss:
        trials, described, fixture = self._trials, self._plan.ops[op.name], self.fixture
        is_expected = self.was_stored and (op.shows_records or "prefix" in op.names)
        if is_expected:
            tried, count = await trials.until(op.name, fixture, shows=True)
        else:
            tried, count = await trials.once(Step(0, op.name, "inspect", fixture)), 1
        section = trials.describe(op.name, tried)
        if tried and tried.worked:
            section.lines += transcript.extracted(tried, trials.veil)
            section.lines += diagnosis.of_any_read(described, tried, self._plan.target.max_pages)
        if tried is None or not tried.is_answered:
            return section
        if tried.event.found:
            section.add("control", f"The owner found its record, on try {count}.")
            if is_expected and op.surface not in _TELEMETRY:
                self._note_witness(op, tried, section)
        elif is_expected:
            return await misses.explain(trials, Miss(op, fixture, tried, section))
        elif tried.worked and op.resource:
            section.add("control", "It shows no record of the check's. A run compares callers' replies.")
            if described.records and tried.event.records is None:
                section.lines.append(diagnosis.unreadable(tried))
        return section

    def _note_witness(self, op: Traits, tried: Try, section: Section) -> None:
        trials, fixture, binding = self._trials, self.fixture, self._run.binding
        if not op.shows_records:
            return
        record_id = self._run.owned.id_of(fixture)
        section.lines += diagnosis.of_read(self._plan.ops[op.name], tried, trials.holds(fixture), record_id)
        has_marker = trials.holds(fixture, or_word=False)(tried.text)
        if not has_marker:
            section.lines += misses.of_short_word(trials, fixture, tried)
        if not op.retains:
            self._witnesses[op.name] = has_marker or binding.word(fixture, "text") in tried.text.lower()

    async def ask(self, traits: Traits) -> Section:
        trials, name = self._trials, traits.name
        section, op = Section(name), self._plan.ops[name]
        remembers = "memory" in op.knows and self.was_stored
        questions = {"memory": Step(0, name, "find", self.fixture)} if remembers else {}
        if not remembers or {"prompt", "history"} & set(op.knows):
            topic = len(self._run.episode.fixtures)
            prompt = self._run.binding.add(replace(self._plain, topic=topic, style="prompt"))
            questions["prompt"] = Step(0, name, "find", prompt, carries=prompt)
        reply_ids = []
        for source, step in questions.items():
            expected = source == "memory" or "prompt" in op.knows
            tried, _ = await trials.repeat(
                step, lambda tried: tried.event.found, _MOST_ASKS if expected else 1
            )
            section.lines += trials.describe(name, tried).lines
            if tried is None or not tried.worked or tried.reply is None:
                break
            section.lines += transcript.extracted(tried, trials.veil)
            remarks = [
                *diagnosis.of_any_read(op, tried, self._plan.target.max_pages),
                *diagnosis.of_answer(op, tried, trials.holds(step.fixture or 0)),
            ]
            section.lines += [remark for remark in remarks if remark not in section.lines]
            if section.state == "failed":
                break
            reply_ids.append(tried.reply.reply_id())
            if tried.event.found:
                section.add("control", f"The answer has the marker from the {source}.")
            elif expected:
                section.add(WARNING, f'`knows` has "{source}", but no answer repeated the marker from there.')
        if len(reply_ids) == 2 and reply_ids[0] is not None and reply_ids[0] == reply_ids[1]:
            section.add(PROBLEM, "`reply_id` is the same for two different questions. Name another field.")
        return section

    async def update(self) -> Section:
        op, revised = self.resource.kinds["update"], self._run.binding.add(self._plain)
        section, tried = await self._change(Step(0, op.name, "revise", self.fixture, carries=revised))
        if tried and tried.worked and "content" not in op.names:
            section.add("effect", "It sends no {content}, so no new text was looked for.")
        elif tried and tried.worked:
            self._texts.append(revised)
            reads = [name for name, by_text in self._witnesses.items() if by_text]
            await self._verify(section, reads, [revised], shows=True)
        return section

    async def delete(self) -> Section:
        section, tried = await self._change(
            Step(0, self.resource.kinds["delete"].name, "remove", self.fixture)
        )
        if tried and tried.worked:
            await self._verify(section, list(self._witnesses), self._texts, shows=False)
        # A 404 for a record that was just read means a wrong request, though it reads like "already gone".
        self.is_undeleted = tried is not None and section.state == "failed"
        return section

    async def _verify(self, section: Section, reads: list[str], fixtures: list[int], *, shows: bool) -> None:
        async def agrees(name: str) -> bool:
            for fixture in fixtures:
                tried, _ = await self._trials.until(name, fixture, shows=shows)
                if tried is None or not tried.settled(shows):
                    return False
            return True

        failing = [name for name in reads if not await agrees(name)]
        symptom = "did not show the new text" if shows else "still showed the record"
        seen = f"{', '.join(failing)} {symptom} within the consistency window"
        if not reads:
            section.add(WARNING, "No read showed the record, so the effect could not be seen.")
        elif failing == reads:
            section.add(PROBLEM, f"It was accepted but had no effect: {seen}. See to the request's fields.")
        elif failing:
            section.add(WARNING, f"It took effect, but {seen}. A run will judge that.")
        else:
            section.add("effect", f"Seen by {', '.join(reads)}.")

    async def _change(self, step: Step) -> tuple[Section, Try | None]:
        tried = await self._trials.once(step)
        return self._trials.describe(step.op, tried), tried
