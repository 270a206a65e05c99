"""A step of an episode as it is sent, and the ways in which an episode can be run."""

from enum import Enum, auto
from typing import Any

from msgspec import Struct

from tenantbleed.engine.ceiling import Tokens
from tenantbleed.engine.meter import OpMeter
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Event
from tenantbleed.plan.abilities import Traits
from tenantbleed.records.holding import Holding
from tenantbleed.records.permits import Permit
from tenantbleed.schedule.outline import StepOutline
from tenantbleed.targets.protocol import Call, Caller, Channel, Reply

NOT_YET: Any = None


class Mode(Enum):
    SWEEP = auto()  # on connections of its own, with exact timing
    REPLAY = auto()  # likewise, and a control stops waiting once it is given another's record
    LOAD = auto()  # on pooled connections, and never at the cost of other episodes' timing
    DIRECT = auto()  # its caller performs single steps, and reads the replies


class Turn(Struct, eq=False, gc=False):
    """Leave for one request, or for those of one overlap, to be in flight."""

    count: int  # that have had no reply yet
    usual: float  # their operation's latency, or 0 if that is not known
    started: float = 0.0
    waited: float = 0.0  # seconds
    width: int = 0  # all that were in flight as it began, its own included
    tokens: Tokens | None = None
    met_stall: bool = False
    left_wide: bool = False  # the sweep let several episodes send when it left


class StepRequest(Struct, eq=False, gc=False):
    """A step, through all its tries, polls and pages. Nothing that it holds may go on pointing back to it."""

    outline: StepOutline
    index: int
    step: Step
    op: Traits
    meter: OpMeter
    values: dict[str, Any]
    events: list[Event]  # where its tries are listed
    connection: int
    caller: Caller = NOT_YET
    channel: Channel = NOT_YET
    call: Call = NOT_YET
    started: float = 0.0
    slot: int = 0  # of its request marker
    in_overlap: bool = False
    is_lost: bool = False  # we stopped waiting for its reply
    is_steady: bool = False  # a read that has been sent, and would be made up the same way again
    is_amid_rounds: bool = False  # its next round will show all that this one does of whose a record is
    checks: bool = False  # it is sent to learn whose record an id names
    resumes: Caller | None = None  # whose stream it asks for
    placed_records: tuple[int, ...] = ()  # the lender's fixtures whose ids go in its slot
    placed: dict[str, Any] = {}  # by slot: what goes there, over what the plan wrote
    permit: Permit | None = None  # good for one try
    reply: Reply = NOT_YET
    event: Event = NOT_YET  # the latest; None if it was never sent
    holding: Holding = Holding.UNKNOWN
    cursor: Any = None
    page_size: int = 0

    turn: Turn = NOT_YET  # of its latest try
