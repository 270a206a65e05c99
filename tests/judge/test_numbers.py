import json
import random

import pytest

from tenantbleed.plan.schema import Operation
from tenantbleed.scenarios.numbers import (
    ONE_IN_A_BILLION,
    Candidate,
    candidates,
    numbers_of,
    shown_name,
    shows_a_cache,
)
from tenantbleed.targets.http.reply import HttpReply
from tenantbleed.targets.reading import Reading
from tenantbleed.targets.transport.base import Response


def numbers(document, raw=True, **headers):
    pairs = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    response = Response(200, pairs, body=json.dumps(document).encode(), complete=True)
    found = numbers_of(HttpReply(Reading.of(Operation()), response), has_headers=True)
    return {shown_name(name, raw=raw): number for name, number in found.items()}


def test_numbers_are_read_at_any_depth_in_text_and_in_headers():
    document = {"a": {"buckets": [{"n": 2}, {"n": 3.0}], "of": "7"}, "note": "about 12 results", "score": 0.5}
    assert numbers(
        document | {"hasMore": True, "cached": True}, content_range="0-9/57", x_total_count="4"
    ) == {
        "length(a.buckets)": 2,
        "a.buckets[].n": 5,
        "a.of": 7,
        "hasMore": 1,
        "note N results": 12,
        "header:content-range": 57,
        "header:x-total-count": 4,
    }


def test_a_key_that_may_be_a_customers_data_is_masked():
    document = {"facets": {"jane": {"doc_count": 1}, "total.jane@example.com": 2}, "note": "by 3 Janes"}
    assert numbers(document, raw=False) == {"facets.*.doc_count": 1, "facets.*": 2, "* N *": 3}


def test_a_total_may_end_a_sentence():
    assert numbers({"page": "Showing 0 of 7.", "tab": "Results (3)"}) == {"page of N": 7, "tab Results N": 3}


def test_clocks_durations_ids_and_rate_limits_are_left_out():
    names = ["took", "processingTimeMs", "QTime", "created_at", "lastID", "total_duration", "_seq"]
    headers = {"x_ratelimit_remaining": "9", "content_length": "2", "x_envoy_upstream_service_time": "3"}
    assert numbers(dict.fromkeys(names, 1), **headers) == {}


def test_a_candidate_needs_two_levels_that_lie_apart():
    acted = [{"total": 1, "clock": 1, "tokens": 130}, {"total": 1, "clock": 4, "tokens": 141}]
    idle = [{"clock": 2, "tokens": 3}, {"clock": 3, "tokens": 5}]
    assert [each.name for each in candidates(acted, idle)] == ["tokens", "total"]


def test_an_answers_length_is_no_cache():
    assert not shows_a_cache({"completion_tokens": 40}, {"completion_tokens": 70}, 32)
    assert shows_a_cache({"prompt_eval_count": 130}, {"prompt_eval_count": 1}, 32)


@pytest.mark.parametrize(("agreement", "proofs"), [(1.0, range(500, 501)), (0.5, range(1))])
def test_a_number_that_follows_is_proven_and_one_that_guesses_is_not(agreement, proofs):
    rng, proven = random.Random(1), 0
    for _ in range(500):
        candidate = Candidate("n", 1, 0)
        while not candidate.is_refuted and candidate.bits < ONE_IN_A_BILLION:
            acted = rng.random() < 0.5
            candidate.weigh({"n": int(acted == (rng.random() < agreement))}, acted=acted)
        proven += not candidate.is_refuted
    assert proven in proofs
