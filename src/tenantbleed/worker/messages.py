"""What the coordinator and a worker say to each other. Nothing here is sent for each request."""

from typing import Literal

from msgspec import Struct

from tenantbleed.engine.access.messages import Grant
from tenantbleed.model.findings import StepTiming
from tenantbleed.model.problems import Problem
from tenantbleed.model.recovery import AttemptNote, Leftover
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.tally import FindingTally, Tally
from tenantbleed.plan.schema import Plan, Stage


class Start(Struct, tag=True):
    plan: Plan  # its `load` has the run's final settings
    namespace: str
    key: str
    seed: int
    max_rate: float | None = None  # this worker's part of the ceiling
    slowed_to: float | None = None  # its part of the pace that the service was found to bear
    pause: float = 0.0  # seconds left of one that the service asked for
    stalled_at: int | None = None  # the width at which an earlier worker stalled the service
    allowance: dict[str, int] | None = None  # this worker's part of each budget


class Share(Struct, tag=True):
    """From now on, this is the worker's part of the ceiling."""

    max_rate: float


class Pause(Struct, tag=True):
    """Another process was throttled, so send nothing for this long."""

    seconds: float
    slow_down: bool  # lower the pace too, and answer with a Slowed, unless that is already done


class Pace(Struct, tag=True):
    """From now on, this is the worker's part of the pace that the service bears."""

    rate: float


class Begin(Struct, tag=True, kw_only=True):
    """Run leased episodes until there are no more, the stages are over, or a Halt comes."""

    elapsed: float  # since the run began: hosts' own clocks are never compared
    sweep: bool = False
    quiet_calls: dict[str, int] = {}  # by operation: those that the sweep's races make one after another
    concurrency: int  # over all workers, like the stages' levels
    stages: tuple[Stage, ...] = ()
    into_stages: float = 0.0  # for a worker that replaces a lost one
    arrivals: Literal["even", "poisson"] = "even"
    place: int = 0
    of: int = 1
    requests: int | None = None  # the most that this worker may send
    is_set: bool = False  # the user chose this load, so growing latency does not narrow it
    stalled_at: int | None = None  # the narrowest width at which any worker has stalled the service


class Lease(Struct, tag=True):
    serials: list[int]  # none: there are no more


class Halt(Struct, tag=True):
    """Start nothing more, and let the episodes in flight skip to their clean-up."""


class LastLook(Struct, tag=True):
    """Probe the watched records once more. The answer is an Ended."""


class CleanUp(Struct, tag=True):
    leftovers: list[Leftover]
    alone: bool
    concurrency: int


class Confirm(Struct, tag=True):
    """Replay and shrink these findings. The answer is a CleanedUp, with what the attempts left."""

    findings: dict[str, FindingTally]
    least_width: int = 0  # the level of a load that the user set, which a replay may need again


class Saved(Struct, tag=True):
    ticket: int
    worked: bool = True


class Granted(Struct, tag=True):
    ticket: int
    grant: Grant | None
    error: str = ""
    problem: Problem = Problem.NONE


class Reinstated(Struct, tag=True):
    ticket: int
    error: str = ""


class WantTimings(Struct, tag=True):
    serial: int


class Ping(Struct, tag=True):
    """A worker that stops hearing these stops sending."""


class Quit(Struct, tag=True):
    pass


class Ready(Struct, tag=True):
    pass


class Failed(Struct, tag=True):
    message: str
    is_usage: bool = False


class Restraint(Struct, omit_defaults=True, kw_only=True):
    """What has held one process back, over the whole of its life."""

    throttled: int = 0
    slowed_to: float | None = None
    is_paused: bool = False
    was_crowded: bool = False
    stalled_at: int | None = None  # requests in flight
    width: int = 1  # episodes that may send together
    unspent: dict[str, int] = {}  # of its allowance
    pace: float | None = None  # as it is now, having crept up since it was slowed


class Batch(Struct, tag=True):
    """What is new. An episode's counts travel with the word that it is done, so none is counted twice."""

    tally: Tally
    done: list[int]
    leftovers: list[Leftover]
    busy: float  # the share of the time since its last batch in which the worker had work to do
    in_stages: bool = False  # its requests were sent before the load's time was up
    again: list[int] = []  # those that are done and were not counted, and should run again
    stalled: dict[str, int] | None = None  # timeouts in a row, by operation; None between phases
    restraint: Restraint | None = None
    stop: str | None = None  # why going on would not be safe


class Slowed(Struct, tag=True):
    """Sent at once, since the other workers go on pressing until they hear of it."""

    pace: float | None  # None if the plan only pauses
    pause: float = 0.0  # seconds, if this worker was throttled itself


class Want(Struct, tag=True):
    episodes: int


class Ended(Struct, tag=True):
    pass


class Attempting(Struct, tag=True):
    """A replay attempt waits until this is Saved, so that a crash cannot strand its records."""

    ticket: int
    note: AttemptNote


class Confirmed(Struct, tag=True):
    fingerprint: str
    file: ReplayFile


class CleanedUp(Struct, tag=True):
    remaining: list[Leftover]


class WantGrant(Struct, tag=True):
    ticket: int
    tenant: str
    user: str
    stale: int | None
    provision: bool


class Reinstate(Struct, tag=True):
    """Set this user up again, as an episode has revoked its access. The answer is a Reinstated."""

    ticket: int
    tenant: str
    user: str
    anew: bool = False  # tear the user down instead, so that its next grant makes another


class Timings(Struct, tag=True):
    serial: int
    timings: list[StepTiming]


ToWorker = (
    Start
    | Share
    | Pause
    | Pace
    | Begin
    | Lease
    | Halt
    | LastLook
    | CleanUp
    | Confirm
    | Saved
    | Granted
    | Reinstated
    | WantTimings
    | Ping
    | Quit
)
FromWorker = (
    Ready
    | Failed
    | Batch
    | Slowed
    | Want
    | Ended
    | CleanedUp
    | Attempting
    | Confirmed
    | WantGrant
    | Reinstate
    | Timings
)

FRAME_HEADER = 4
MOST_FRAME_BYTES = 256 * 1024 * 1024


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(FRAME_HEADER) + message
