"""The width that a run learns from simulated services."""

import random

import pytest

from tenantbleed.engine.width import Width


def widths_reached(latency, requests=20_000, noise=0.1, cold=1, ops=5):
    """Keeps the steady width full, and gives the width at each request."""
    width, rng, seen = Width(), random.Random(1), []
    for number in range(requests):
        seen.append(width.steady)
        took = latency(width.steady) * rng.lognormvariate(0, noise) * (cold if number < 8 else 1)
        width.note(f"op{rng.randrange(ops)}", took, width.steady)
    return width, seen


def test_a_service_whose_latency_stays_level_soon_gets_the_whole_width():
    width, seen = widths_reached(lambda _: 0.02)
    assert (set(seen[1000:]), width.widest_burst, width.was_crowded) == ({64}, 64, False)


@pytest.mark.parametrize(("serves", "usual", "widest"), [(1, 8, 8), (4, 8, 8), (15, 16, 32)])
def test_a_service_that_makes_requests_queue_is_not_pressed_further(serves, usual, widest):
    width, seen = widths_reached(lambda in_flight: 0.02 * max(1, in_flight / serves))
    assert (max(set(seen), key=seen.count), max(seen), width.widest_burst) == (usual, widest, 48)


def test_neither_a_cold_start_nor_noise_is_taken_for_room_or_for_a_queue():
    assert max(widths_reached(lambda in_flight: 0.005 * max(1, in_flight / 5), 3000, 0.3, cold=10)[1]) <= 16
    seen = widths_reached(lambda _: 0.02, 3000, noise=0.5)[1]
    assert sum(seen) / len(seen) > 40


def test_a_short_level_spell_does_not_open_the_widest_bursts():
    width, _ = widths_reached(lambda _: 0.02, 400)
    assert (width.steady, width.widest_burst) == (48, 48)


def test_a_model_that_answers_one_caller_at_a_time_gets_few_at_once():
    width, seen = widths_reached(lambda in_flight: 3.0 * in_flight, 500, ops=1)
    assert max(set(seen), key=seen.count) <= 4 and width.was_crowded


def test_bursts_widen_only_after_one_of_the_full_width_was_answered_in_good_time():
    width, seen = Width(), []
    for count, slowest in [(4, 0.1), (8, 0.1), (16, 0.1), (32, 3.0), (32, 0.1)]:
        width.note_burst(count, slowest, 0.02, failures=0)
        seen.append(width.burst)
    assert seen == [8, 16, 32, 32, 32]
    width.note_burst(32, 0.1, 0.02, failures=20)
    assert (width.burst, width.widest_burst) == (16, 16)


def test_a_stall_narrows_everything_for_good_but_a_load_that_the_user_set():
    width, _ = widths_reached(lambda _: 0.02, 1000)
    width.note_stall(6)  # it has borne far more, so this had another cause
    assert (width.steady, width.stalled_at) == (64, None)
    width.note_stall(64)
    for _ in range(1000):
        width.note("op0", 0.02, width.steady)
        width.note_burst(width.burst, 0.02, 0.02, failures=0)
    assert (width.room(1), width.room(32), width.widest_burst) == (32, 32, 32)
    width.least = 100
    assert (width.room(1), width.widest_burst) == (100, 32)
