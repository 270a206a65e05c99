"""A record that went, or a reply id that came twice, is a finding only if a second look bears it out."""

import random
import uuid
from itertools import count

import pytest

from tests.engine.test_harmless_causes import Firewalled, Tampered
from tests.support.memos import ASK, Memos, sweep, verdicts, violations
from tests.support.notes_service import BY_HEADERS

FORGETTING = f"{BY_HEADERS}\nforgets = true"


class Accepting(Tampered):
    def tried(self, memo):
        del self.memos[memo["id"]]
        return {}, 200


class Relabelling(Memos):
    def one(self, method, memo, caller, body):
        if memo and method == "PUT":
            memo["meta"] = body["meta"]
        return super().one(method, memo, caller, body)


class Unindexing(Tampered):
    def tried(self, memo):
        memo["unindexed"] = True

    def matching(self, query):
        return [memo for memo in super().matching(query) if not (query and "unindexed" in memo)]


@pytest.mark.parametrize(
    ("service", "target"),
    [(Accepting, FORGETTING), (Relabelling, BY_HEADERS), (Unindexing, BY_HEADERS)],
)
def test_a_record_that_a_stranger_changed_or_removed_is_a_finding(tmp_path, service, target):
    judgements = sweep(service(), tmp_path, "cross-mutation", most=1, target=target)
    assert [(v.code, v.op) for v in violations(judgements)] == [("tenant-mutation", "update")]


def test_a_write_that_worked_and_is_then_turned_away_points_to_a_firewall(tmp_path):
    assert "firewall" in sweep(Firewalled(), tmp_path, "cross-mutation", most=2)[1].advice
    (never,) = sweep(
        Memos(), tmp_path, most=1, write='request = "POST /memos/x"\njson.text = "{content}"\nid = "id"'
    )
    assert "check the path in [ops.write]" in never.advice


class Gateway(Memos):
    def __init__(self, draw, caches):
        super().__init__()
        self.draw, self.caches, self.cache = draw, caches, {}

    def ask(self, caller, query):
        key = query if self.caches else uuid.uuid4()
        return {"id": self.cache.setdefault(key, self.draw()), "text": "Hello."}, 200


def asked(directory, draw, caches):
    ops = dict.fromkeys(("write", "search", "get", "list", "update", "delete"))
    ask = ASK + 'knows = ["prompt"]\nreply_id = "id"'
    return sweep(Gateway(draw, caches), directory, "cache-isolation", ask=ask, **ops)


@pytest.mark.parametrize("caches", [True, False])
@pytest.mark.parametrize("values", [999, 2**100])
def test_a_shared_cache_is_found_however_few_ids_there_are(tmp_path, values, caches):
    rng = random.Random(1)
    judgements = asked(tmp_path, lambda: f"chatcmpl-{rng.randrange(values):x}", caches)
    assert ("tenant-shared-reply" in {v.code for v in violations(judgements)}) == caches
    assert caches or verdicts(judgements) == {"PASS"}


def test_one_id_that_came_twice_by_chance_is_no_finding(tmp_path):
    # The second and third questions are the same one, from two tenants.
    ids = (f"chatcmpl-{1 if number == 2 else number}" for number in count())
    judgements = asked(tmp_path, ids.__next__, caches=False)
    assert not violations(judgements)
    assert verdicts(judgements) == {"PASS"}


def test_a_record_that_is_evicted_during_a_wait_was_not_overwritten(tmp_path):
    class Evicting(Memos):
        has_evicted = False

        def one(self, method, memo, caller, body):
            reply = super().one(method, memo, caller, body)
            if method == "DELETE" and not self.has_evicted:  # the last thing that happens before the wait
                self.has_evicted = True
                self.memos.clear()
            return reply

    assert not violations(sweep(Evicting(), tmp_path, "write-collision", most=2, target=FORGETTING))
