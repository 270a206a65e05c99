"""For an episode that proved nothing: the one change to the plan that is most likely to help."""

from tenantbleed.judge.paging import may_be_cut_off
from tenantbleed.model.history import Event, History
from tenantbleed.model.op_names import table_of
from tenantbleed.model.problems import Problem
from tenantbleed.plan.abilities import Traits
from tenantbleed.plan.schema import Plan

_CHECK = "run `tenantbleed check`, and compare what [{table}] sends with the service's documentation"
_BLOCKED = (
    "[{table}] worked and was then turned away, as by a firewall: "
    "exempt the tester from it, or set `load.disturbances = false`"
)
_BY_PROBLEM = {
    Problem.UNAUTHENTICATED: "mend the credentials in target.headers, [auth] or the accounts file",
    Problem.FORBIDDEN: "use accounts that are allowed to send [{table}]",
    Problem.ABSENT: "check the path in [{table}], and the base path in target.url",
    Problem.REDIRECTED: "put the final address in target.url: redirects are not followed",
    Problem.THROTTLED: "set `load.max_rate` below the service's limit, in requests a second",
    Problem.UNAVAILABLE: "set `load.max_rate` to what the service can bear, in requests a second",
    Problem.SERVER_ERROR: "look in the service's log for why [{table}] fails",
    Problem.ERROR_IN_BODY: "see the error with `tenantbleed check`; for a refusal set `refused` in [{table}]",
    Problem.ERROR_IN_STREAM: "run `tenantbleed check` to see the error that [{table}] streams",
    Problem.UNFINISHED_JOB: "raise `poll.attempts` in [{table}], or mend `poll.until`",
    Problem.TOO_LARGE: "set `target.max_response_bytes = {bytes}`, or ask for less in [{table}]",
    Problem.UNDECODABLE: 'add `Accept-Encoding = "identity"` to target.headers',
    Problem.TIMEOUT: 'set `target.timeout = "{timeout:g}s"`, or find out why [{table}] goes unanswered',
    Problem.CLOSED: "look in the service's or its proxy's log for why it closes connections",
    Problem.BROKEN: "check the scheme and the port in target.url",
    Problem.MERGES: "use accounts with no records of their own, or a `fixtures.wording` unlike theirs",
    Problem.UNREACHABLE: "check target.url, and that the service is up",
}


def advice_on(event: Event, op: str, plan: Plan) -> str:
    """For a request that failed, or whose pages did not end."""
    target = plan.target
    if event.capped:
        return (
            f"set `target.max_pages = {target.max_pages * 5}`, or have [{table_of(op)}] list the newest first"
        )
    # An account that has never worked may simply lack the right.
    is_turned_away = event.problem is Problem.ABSENT or (
        event.problem is Problem.FORBIDDEN and event.is_authenticated
    )
    template = _BLOCKED if is_turned_away and event.has_worked else _BY_PROBLEM.get(event.problem, _CHECK)
    if event.problem is Problem.REJECTED and target.request_id_header and not event.has_worked:
        template += '; if it refuses unknown headers, set `target.request_id_header = ""`'
    return template.format(
        table=table_of(op), bytes=target.max_response_bytes * 4, timeout=target.timeout * 3
    )


def advice_on_paging(op: str) -> str:
    return f"[{table_of(op)}] may show only its first page: page it by {{page_number}}, {{offset}} or `next`"


def advice_on_control(history: History, read: Traits, plan: Plan) -> str:
    """For a read in which the owner never found its record."""
    steps, op = history.episode.steps, read.name
    tries = [e for e in history.events if (steps[e.step].op, steps[e.step].expect) == (op, "find")]
    if tries and (tries[-1].capped or tries[-1].outcome not in ("ok", "refused")):
        return advice_on(tries[-1], op, plan)
    if any(event.reworded for event in tries):
        return (
            "the service rewords records: set `fixtures.wording` to a fact that it would keep, "
            'such as "My {topic} locker code is {word}."'
        )
    if tries and may_be_cut_off(read, tries[-1]):
        return advice_on_paging(op)
    if any(mark.episode == history.serial for event in tries for mark in event.marks):
        return f"mend `records` in [{table_of(op)}], which misses a record that the reply holds"
    return (
        f"set `consistency.attempts = {plan.consistency.attempts * 5}` if the index is slow; "
        f"`tenantbleed check` tells whether that is why [{table_of(op)}] shows nothing"
    )
