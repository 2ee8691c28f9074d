"""One frozen record for each kind of event in a run's journal.

Agents write some of these through their context, and the engine writes the rest. Everything that
is known about a run is derived from them.

A record is stored as a JSON object of its fields, less those at their defaults. Field names are
part of the journal's format, so a field that is renamed here keeps its stored name, and a new field
needs a default. Reading checks no types and ignores unknown kinds and fields, so that a journal
from any release opens.

These are msgspec structs because two dozen attrs classes would be slow to import, and every call
makes a record. They hold only JSON data, which has no cycles, so the garbage collector skips them.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NotRequired, Self, TypedDict

import attrs
import msgspec
from msgspec import NODEFAULT, field
from msgspec.structs import replace

from subagents._core.paths import RUN, Path
from subagents._values.json import Json, JsonObject, plain

_NEVER = 0.0

KINDS: dict[str, type["RunEvent"]] = {}
"""The class of each kind of event. Defining a class with a `kind` adds it."""


@attrs.frozen
class Failure:
    """Why a run or an agent failed. `kind` is one of a few words, and `message` is for people."""

    kind: str
    message: str


class Source(TypedDict):
    """Where the command line found a run's agent, so that another process can load it."""

    target: str
    cwd: str
    plan: NotRequired[str]


class ForkOrigin(TypedDict):
    """Where a fork comes from.

    `run` was forked `at` a call, when its latest event had the number `until`. `root` is the first
    run of the family, whose effect keys they all share. Each of `routes` names the agents down to a
    call whose model the run's own replaces. `undone` has the calls of `run` whose effects a
    relative had undone by then.
    """

    run: str
    at: str
    until: int
    root: str
    routes: list[list[str]]
    undone: list[str]


class Batch(TypedDict):
    """The batch of which a run is a row.

    `unread` counts the rows that have no run. If a command began the batch, `command` has its
    arguments, less the store and the `budget`.
    """

    task: str
    out: str
    rows: int
    unread: int
    budget: JsonObject
    command: NotRequired[list[str]]


class RunEvent(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What all events share. An event of an unknown kind is read as this class.

    These four fields are not part of the stored data. They are set when the event is journaled.
    """

    kind: ClassVar[str] = ""
    # This names the field, if any, that holds a user's or a model's value, which may be large.
    _payload: ClassVar[str] = ""

    run_id: str = ""
    path: Path = RUN
    # This is in seconds since the epoch. A decision stores a field called `at` of its own.
    at: float = field(default=_NEVER, name="written_at")
    seq: int = 0  # This rises within a run.

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    def to_json(self) -> JsonObject:
        """The data that the journal stores. The payload is shared with this record, not copied."""
        own = replace(self, run_id="", path=RUN, at=_NEVER, seq=0) if self.run_id else self
        name = self._payload
        payload = getattr(self, name) if name else None
        if type(payload) is dict or type(payload) is list:
            own = replace(own, **{name: None})
        data: JsonObject = msgspec.to_builtins(own, enc_hook=_as_json)
        if name and self.has_value:
            data[name] = payload
        return data

    @property
    def has_value(self) -> bool:
        """Whether the event has its payload. If so, that is stored even when it is null."""
        return True

    @classmethod
    def from_json(cls, data: JsonObject, run_id: str, path: str, at: float, seq: int) -> Self:
        """The record of a stored event. It shares its lists and objects with `data`."""
        names, defaults, readers = _storage_of(cls)
        if readers:
            data = data | {name: read(data[name]) for name, read in readers.items() if name in data}
        return cls(*map(data.get, names, defaults), run_id=run_id, path=Path(path), at=at, seq=seq)


def _as_json(value: object) -> Json:
    """Convert what msgspec does not know, such as a path, or a model's count in a NumPy type."""
    return str(value) if isinstance(value, str) else plain(value)


@functools.cache
def _storage_of(kind: type[RunEvent]) -> tuple[list[str], list[Any], dict[str, Callable[..., Any]]]:
    """The stored names of a record's own fields, their defaults, and how to read the typed ones."""
    fields = [f for f in msgspec.structs.fields(kind) if f.name not in RunEvent.__struct_fields__]
    by_type = {Path: Path, Path | None: Path, Failure | None: _read_failure}
    readers: dict[str, Any] = {f.encode_name: by_type[f.type] for f in fields if f.type in by_type}
    defaults = [
        f.default if f.default_factory is NODEFAULT else f.default_factory() for f in fields
    ]
    return [f.encode_name for f in fields], defaults, readers


def _read_failure(data: JsonObject) -> Failure:
    return Failure(data["kind"], data["message"])


# The run as a whole.


class Started(RunEvent, frozen=True):
    """The run was created. This is always its first event."""

    kind = "started"

    agent: str
    task: str
    trace_id: str
    inputs: JsonObject | None = None
    budget: Mapping[str, float] | None = None
    conversation: str | None = None
    follows: Sequence[str] = ()  # These are the conversation's latest runs that were done by then.
    has_deps: bool = False
    remote: bool = False
    trace: str | None = None  # This is the `traceparent` of the caller's span.
    model: str | None = None
    source: Source | None = None
    history: Sequence[Sequence[str]] = ()  # These are earlier tasks and answers from elsewhere.
    has_middleware: bool = False  # Its runtime had middleware, which is never stored.
    # These are the specs of the run's own model. A model object is stood for by an empty list.
    own_model: Sequence[str] | None = None
    prompts: bool = False  # Its prompts are stored, by any runtime that is not told otherwise.
    fork: ForkOrigin | None = None
    batch: Batch | None = None


class Forked(RunEvent, frozen=True):
    """The events before this one were copied from the run that this one is a fork of."""

    kind = "forked"

    tool_calls: int = 0  # So many of the copied calls would otherwise count as this run's.


class Resumed(RunEvent, frozen=True):
    """Another execution of the run began. It holds the settings that changed."""

    kind = "resumed"

    budget: Mapping[str, float] | None = None
    remote: bool = False
    model: str | None = None
    source: Source | None = None
    own_model: Sequence[str] | None = None


class Stopped(RunEvent, frozen=True):
    """An execution ended. One that is killed leaves no such event."""

    kind = "stopped"

    status: str
    seconds: float
    error: Failure | None = None
    resumable: bool = False
    signals: int | None = None  # This counts the events of `SIGNALS` that it had read.
    wake_at: float | None = None  # A parked run is due at this time.


class Cancel(RunEvent, frozen=True):
    """Someone asked for the run to be stopped for good."""

    kind = "cancel"

    by: str


# Agents and their calls.


class AgentStarted(RunEvent, frozen=True):
    """An agent took on a task."""

    kind = "agent"

    agent: str
    style: str
    task: str
    trace: str | None = None  # This is the `traceparent` of the top agent's span.
    inputs: JsonObject | None = None  # The agents above it added these to the run's inputs.
    # If middleware or defaults changed the `task` or the `inputs`, this holds both as sent.
    original: JsonObject | None = None


class AgentFinished(RunEvent, frozen=True):
    """An agent answered, or gave up with an `error`. Either is final."""

    kind = "finished"
    _payload = "output"

    agent: str
    error: Failure | None = None
    output: Json = None
    answered_by: str | None = None
    missing: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    cites: Sequence[str] | None = None  # These are the paths behind the answer, if not all.
    typed: JsonObject | None = None  # This holds the answer as `given` and as `converted`.
    direct_from: Sequence[str] = ()  # These are the subagents through which it came unchanged.

    @property
    def has_value(self) -> bool:
        return self.error is None


class ModelReply(RunEvent, frozen=True):
    """A model replied. The agent read the text as `parsed`, or else found a `fault` in it."""

    kind = "model"
    _payload = "parsed"

    agent: str
    purpose: str
    model: str
    text: str
    took: float
    parsed: Json = None
    fault: str | None = None
    calls: Sequence[JsonObject] = ()  # These are kept only if they could not be read.
    usage: Mapping[str, int] | None = None  # Counts of zero are left out.
    cost: float | None = None
    stop: str | None = None  # This says why a reply ended early.
    id: str | None = None
    verbatim: JsonObject | None = None
    requests: int = 1  # Middleware may have asked a model more often than once, or not at all.

    @property
    def has_value(self) -> bool:
        return self.fault is None

    @property
    def tokens(self) -> int:
        usage = self.usage or {}
        return usage.get("input_tokens", 0) + usage.get("output_tokens", 0)


class ModelFailed(RunEvent, frozen=True):
    """A try of a model call gave no reply. It stands just below the call's path."""

    kind = "model_error"

    agent: str
    purpose: str
    model: str
    code: str
    message: str
    took: float
    is_last: bool = field(default=False, name="last")  # No other try followed at once.


class Prompt(RunEvent, frozen=True):
    """A model is about to be sent this. It stands just below the call's path.

    Its messages are the first `kept` of the prompt at `base`, and then those that are `added`.
    Messages, tools and the schema are each named by the digest of a `PromptPart`.
    """

    kind = "prompt"

    agent: str
    purpose: str
    model: str
    added: Sequence[str]
    base: Path | None = None
    kept: int = 0
    tools: str | None = None
    schema: str | None = None


class PromptPart(RunEvent, frozen=True):
    """A message, a list of tools or a schema, which any number of prompts may name."""

    kind = "prompt_part"
    _payload = "value"

    value: Json


class ToolResult(RunEvent, frozen=True):
    """A tool call ended with a `value` or an `error`. It has `took` only if the function ran."""

    kind = "tool"
    _payload = "value"

    tool: str
    args: JsonObject  # These are as the agent asked for them.
    value: Json = None
    error: str | None = None
    error_type: str | None = None
    took: float | None = None
    tries: int = 1
    edited: JsonObject | None = None  # These are the arguments as a person changed them.
    shown: JsonObject | None = None  # These are the arguments as converted for the function.
    effect: Path | None = None  # This is the attempt that the result settles.
    repeat_of: Path | None = None  # This is the earlier call whose result was taken instead.
    read_only: bool = False  # This is set on the refusal of a tool that is not an effect.
    original: JsonObject | None = None  # These are the agent's own, if middleware changed `args`.
    stands_in: bool = False  # Middleware gave the value, and the tool did not run.
    withheld: str | None = None  # The effect ran, and middleware refused its value for this reason.
    for_undo: JsonObject | None = None  # This holds the real `value`, if middleware changed it.
    repeat_in: str | None = None  # The call of `repeat_of` is in this run, which is another.

    @property
    def has_value(self) -> bool:
        return self.error is None

    @property
    def own_repeat_of(self) -> Path | None:
        """The earlier call whose result was taken, if it is of the same run."""
        return None if self.repeat_in else self.repeat_of

    @property
    def asked_args(self) -> JsonObject:
        return self.args

    @property
    def final_args(self) -> JsonObject:
        return self.args if self.edited is None else self.edited


class Intent(RunEvent, frozen=True):
    """An attempt at an effect is about to begin. It stands at the attempt's path."""

    kind = "intent"

    call: Path
    agent: str
    tool: str
    args: JsonObject  # These are as they will run.
    why: str
    cites: Sequence[str]
    executor: str = field(name="driver")  # This is the token of the lease that it runs under.
    asked: JsonObject | None = None  # These are the arguments before a person edited them.
    shown: JsonObject | None = None
    idempotent: bool = False
    undoable: bool = False
    original: JsonObject | None = None

    @property
    def asked_args(self) -> JsonObject:
        return self.args if self.asked is None else self.asked

    @property
    def final_args(self) -> JsonObject:
        return self.args


# An intent stands in only one run of a store, so a fork stores its copy under another kind.
KEPT_INTENT = "kept_intent"
KINDS[KEPT_INTENT] = Intent


class LateResult(RunEvent, frozen=True):
    """An effect returned after the run had given up waiting for it."""

    kind = "late_result"

    value: Json


class Undoing(RunEvent, frozen=True):
    """An agent has failed with this error. It finishes once its effects have been undone."""

    kind = "undoing"

    error: Failure | None = None


class Reserved(RunEvent, frozen=True):
    """A call took its place in a budget that several workers share."""

    kind = "reserved"

    limit: str = field(name="for")


class Queued(RunEvent, frozen=True):
    """A dispatch was queued for workers. Its message is stored by the same transaction."""

    kind = "queued"

    agent: str
    task: str


# People.


class HumanRequest(RunEvent, frozen=True):
    """A person is asked to approve a call or a plan, to answer, or to say if an effect happened."""

    kind = "request"

    about: Literal["approval", "plan", "question", "in_doubt"] = field(name="kind")
    agent: str
    tool: str
    args: JsonObject
    why: str
    cites: Sequence[str]
    note: str = ""
    call: Path | None = None  # A request about an effect in doubt names the call here.
    asked: JsonObject | None = None
    shown: JsonObject | None = None
    sources: Mapping[str, str] | None = None  # This says where each argument came from.
    # `types`, `tools` and `known` let a process without the agent's code validate an edit.
    types: JsonObject | None = None
    tools: JsonObject | None = None
    known: Sequence[str] | None = None
    expires_at: float | None = None
    original: JsonObject | None = None

    @property
    def id(self) -> str:
        """The short name by which people refer to this request."""
        return hashlib.sha256(f"{self.run_id}/{self.path}".encode()).hexdigest()[:8]

    @property
    def asked_args(self) -> JsonObject:
        return self.args if self.asked is None else self.asked

    @property
    def final_args(self) -> JsonObject:
        return self.args


class Decision(RunEvent, frozen=True):
    """A person decided the request at the same path."""

    kind = "decision"
    _payload = "value"

    verdict: Literal["approved", "rejected", "answered", "done", "not_done"]
    by: str
    decided_at: float = field(name="at")
    args: JsonObject | None = None  # This is an edit that came with an approval.
    reason: str | None = None
    value: Json = None
    expired: bool = False  # No person decided, and the request was rejected as too old.

    @property
    def has_value(self) -> bool:
        return self.verdict in ("answered", "done")


# Time, signals and fan-out in workflows.


class Now(RunEvent, frozen=True):
    """A workflow read the clock."""

    kind = "now"

    time: float


class Wait(RunEvent, frozen=True):
    """A workflow began to wait `until` a time, for a `signal` of that name, or for either."""

    kind = "wait"

    until: float | None = None
    signal: str | None = None
    parks: bool = False  # The run is unwound for it. Otherwise a task sleeps.


class Elapsed(RunEvent, frozen=True):
    """The time of the wait at the same path has run out."""

    kind = "elapsed"


class Signal(RunEvent, frozen=True):
    """Someone sent the run a value."""

    kind = "signal"
    _payload = "value"

    name: str
    value: Json
    sent_at: float
    by: str


class Received(RunEvent, frozen=True):
    """The signal at the same path went to a wait. Only one can stand there, so no other gets it."""

    kind = "received"

    wait: Path


class Mapped(RunEvent, frozen=True):
    """A workflow began to call a function for each of so many items."""

    kind = "map"

    function: str
    items: int


# What agents decide by themselves. It is journaled so that a resumed run decides the same.


class PlanLoaded(RunEvent, frozen=True):
    """An agent took a saved plan."""

    kind = "plan"
    _payload = "output"

    steps: Sequence[JsonObject]
    output: Json = None
    version: int = 1
    more: bool = False


class PlanEdited(RunEvent, frozen=True):
    """A person's edit of a plan was found valid, and replaces the plan."""

    kind = "edited_plan"

    steps: Sequence[JsonObject]
    version: int = 1


class Verdict(RunEvent, frozen=True):
    """A step was judged. It has a `trigger` only if it failed."""

    kind = "verdict"

    trigger: str = ""
    detail: str = ""
    check: bool = False  # One of the user's checks failed, and not only an expectation.

    @property
    def failed(self) -> bool:
        return bool(self.trigger)


class JointVerdict(Verdict, frozen=True):
    """The results of parallel steps were judged together."""

    kind = "joint_verdict"


class Skipped(RunEvent, frozen=True):
    """A step did not run, because its condition was false or a step that it needs broke."""

    kind = "skipped"

    state: Literal["skipped", "blocked"]
    detail: str


class Reused(RunEvent, frozen=True):
    """A step took the result of the same call in an earlier plan."""

    kind = "reused"

    source: Path = field(name="from")


class Derived(RunEvent, frozen=True):
    """A `map`, or a step with `pick` or `each`, ended. It has no tool result of its own."""

    kind = "derived"

    detail: str


class GaveUp(RunEvent, frozen=True):
    """A plan broke, and the agent's `on_failure` mode allows no other."""

    kind = "gave_up"

    trigger: str
    detail: str
    mode: str


class Replanned(RunEvent, frozen=True):
    """An agent found that it must go another way."""

    kind = "replan"

    agent: str
    trigger: str
    detail: str
    check: bool = False


class Stuck(RunEvent, frozen=True):
    """An agent went in circles, and was warned or stopped."""

    kind = "stuck"

    agent: str
    action: Literal["warn", "stop"]
    detail: str


class Fallback(RunEvent, frozen=True):
    """An agent turned to another method, such as ReAct after a broken plan."""

    kind = "fallback"

    agent: str
    to: str
    detail: str


CallEvent = ToolResult | Intent | HumanRequest
"""The events that hold a call's arguments."""


def converted_args_of(event: CallEvent) -> JsonObject:
    """The arguments that a call was given, after any edit, as its tool converted them."""
    given, shown = event.final_args, event.shown
    return given if shown is None else {k: shown.get(k, value) for k, value in given.items()}
