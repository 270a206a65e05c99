"""What a run tells its user when the service, or `max_rate`, made it go slower."""

from collections.abc import Iterator

from tenantbleed.worker.messages import Restraint


def slowing_warnings(heard: list[Restraint], requests: int, *, load_was_set: bool) -> Iterator[str]:
    """`heard` has the last word of each process. After the load, one worker holds the whole pace."""
    if throttled := sum(each.throttled for each in heard):
        rates = [each.slowed_to for each in heard if each.slowed_to]
        pace = f" to about {max(rates):,.1f} requests a second" if rates else ""
        instead = ", whatever load was asked for" if load_was_set else ""
        yield (
            f"the service throttled {throttled:,} of {requests:,} requests, so the run slowed down{pace} "
            f"and narrowed its bursts{instead}: set --max-rate to stay below the limit"
        )
    if stalls := [each.stalled_at for each in heard if each.stalled_at]:
        yield (
            f"the service stopped answering with {min(stalls)} requests in flight, so the run waited for it "
            "and then sent fewer at once: look for a pool of threads or connections that can deadlock"
        )
    if any(each.was_crowded for each in heard):
        kept = ". The load stayed as it was set" if load_was_set else ""
        yield f"latency grew under the run's own requests, so it slowed down and narrowed its bursts{kept}"
