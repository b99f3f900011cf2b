"""The loss node. The engine's does the work; this gives it the host's messages, ids and costs."""

import atexit
import collections
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._engine.context import Context, default_context
from .._engine.options import real_type
from . import channels, tuples
from .channels import ChannelCost, CostFunction, Targets
from .communicators import Communicator, Link
from .messages import ControlMessage, ExchangeVector, Id, InfoMessage, LossChannel, ProcessingMode
from .tuples import Record, text_of

AnyCost: TypeAlias = ChannelCost | _core.Cost | str | CostFunction | None


@dataclass
class Neighbor:
    node_id: Id
    cost_fn_gradient: Mapping[LossChannel, AnyCost] = field(default_factory=dict)


class SenderAverage(NamedTuple):
    sender: Id
    count: int  # type: ignore[assignment]
    estimate: ExchangeVector


@dataclass(eq=False)
class _Run:
    """One call of `LossNode.run`."""

    asked: threading.Event
    source: _core.StopSource = field(default_factory=_core.StopSource)
    ended: threading.Event = field(default_factory=threading.Event)


_runs: set[_Run] = set()


@atexit.register
def _end_runs() -> None:
    """The interpreter would end a daemon thread inside the engine's code, which aborts the process."""
    for run in list(_runs):
        run.source.request_stop()
        run.ended.wait(timeout=10)


class _NodeLink(Link):
    def __init__(self, communicator: Communicator, node_id: Id) -> None:
        super().__init__(communicator)
        self.node_id = node_id
        self.neighbors: dict[str, Id] = {}
        self.channels: dict[Record, Any] = {}
        self.functions: dict[tuple[str, Record], CostFunction] = {}
        # A step on another thread may use a channel before those three know it.
        self.adding = threading.Lock()
        # The ids that were not strings, until their messages are answered.
        self.senders: dict[str, Id] = {}
        self.objects: dict[tuple[str, str], Id] = {}
        self.run: _Run | None = None
        self.interruption: BaseException | None = None
        self.core: Any = None
        self.clock: Callable[[], float] | None = None

    def accept(self, message: Any) -> Record | None:
        if tuples.kind_of(message) != tuples.INFO:
            return None
        record = tuples.from_message(message)
        if type(message.sender) is not str:
            self.senders[record[1]] = message.sender
        if type(message.object_id) is not str:
            self.objects[record[1], record[3]] = message.object_id
        return record

    def receive(self) -> list[Record]:
        self.raise_interruption()
        if self.run is not None and self.run.asked.is_set():
            self.run.source.request_stop()
        if not self.core.stats()["kept"]:
            self.senders.clear()
            self.objects.clear()
        return super().receive()

    def restore(self, record: Record) -> Any:
        message: Any = tuples.to_message(record)
        receiver, message.sender = message.receiver, self.node_id
        with self.adding:
            if isinstance(message, ControlMessage):
                # Someone who has just become a neighbour is told the mode at once.
                message.receiver = self.neighbors.setdefault(receiver, self.senders.get(receiver, receiver))
                if not isinstance(message.receiver, str):
                    message.object_id = uuid.UUID(int=0)
            else:
                message.receiver = self.senders.get(receiver, receiver)
                message.object_id = self.objects.get((receiver, record[3]), record[3])
                if not isinstance(message, InfoMessage):
                    message.loss_channel = self.channels.get(record[6], message.loss_channel)
        return message

    def evaluate(self, key: tuple[str, Record], estimate: Record) -> Record:
        with self.adding:
            function = self.functions[key]
        try:
            return channels.call(function, estimate)
        except (KeyboardInterrupt, SystemExit) as interruption:
            # The engine takes whatever a cost raises for that cost's failure.
            self.interruption = interruption
            raise

    def raise_interruption(self) -> None:
        interruption, self.interruption = self.interruption, None
        if interruption is not None:
            raise interruption


class LossNode:
    """Keeps its neighbours' newest estimates, and answers each with the gradients of its channels.

    It starts in info mode, and `run` stays in each mode for `period` seconds. Without `switch_modes` it stays
    in gradient mode, and answers at once. `clock` gives the seconds for `period` and `max_age`. With
    `shards`, it drops messages about the objects of other shards. Any thread may call any method, and a cost
    any but `step`, `run`, `announce_mode` and `average_per_sender`.

    `state_file` keeps the tracks and the remembered groups across a restart. The first step reads it.
    """

    def __init__(
        self,
        node_id: Id,
        communicator: Communicator,
        neighbors: Iterable[Neighbor] | Mapping[Any, Neighbor] = (),
        *,
        period: float = 3,
        precision: str = "f64",
        shard: int = 0,
        shards: int = 1,
        context: Context | None = None,
        switch_modes: bool = True,
        clock: Callable[[], float] | None = None,
        max_pairs: int = 4_000_000,
        max_pairs_per_sender: int = 250_000,
        max_unknown_pairs: int = 10_000,
        max_other_messages: int = 10_000,
        max_neighbors: int = 10_000,
        max_dim: int = _core.MAX_DIM,
        state_file: str | os.PathLike[str] = "",
    ) -> None:
        listed: list[Neighbor] = list(neighbors.values() if isinstance(neighbors, Mapping) else neighbors)
        self.node_id = node_id
        self._link = link = _NodeLink(communicator, node_id)
        link.neighbors.update((text_of(neighbor.node_id), neighbor.node_id) for neighbor in listed)
        link.others = collections.deque(maxlen=max_other_messages)
        limits = {
            "max_pairs": max_pairs,
            "max_pairs_per_sender": max_pairs_per_sender,
            "max_unknown_pairs": max_unknown_pairs,
            "max_neighbors": max_neighbors,
            "max_dim": max_dim,
        }
        if wrong := [name for name, limit in limits.items() if limit < 0]:
            raise ValueError(f"{wrong[0]} must be 0 or more")
        link.clock, weak = clock, link.weak
        runtime = (context or default_context())._runtime
        float32 = real_type(precision) == "float32"
        self._core = link.core = _core.LossNode(
            text_of(node_id),
            link.weak,
            list(link.neighbors),
            runtime,
            float32,
            period,
            shard,
            shards,
            bool(switch_modes),
            clock and (lambda: weak.clock()),
            limits,
            os.fspath(state_file),
        )
        for neighbor in listed:
            for channel, cost in neighbor.cost_fn_gradient.items():
                self.add_neighbor(neighbor.node_id, channel, cost)

    @property
    def mode(self) -> ProcessingMode:
        return ProcessingMode(self._core.mode())

    def add_neighbor(self, node_id: Id, loss_channel: LossChannel, cost_fn_grad: AnyCost = None) -> None:
        """Adds a channel, or replaces its cost. A probe channel without one raises ValueError.

        The id "*" gives the channel to every neighbour that lacks it, and makes a neighbour of each new
        sender. A cost function that raises loses that one reply, and is logged.
        """
        spec = cost_fn_grad if isinstance(cost_fn_grad, ChannelCost) else ChannelCost(cost_fn_grad)
        link, weak = self._link, self._link.weak
        key = neighbor, channel = text_of(node_id), tuples.from_channel(loss_channel)
        cost = spec._for_engine(lambda estimate: weak.evaluate(key, estimate))
        with link.adding:
            self._core.add_neighbor(neighbor, channel, cost)
            link.neighbors[neighbor], link.channels[channel] = node_id, loss_channel
            if callable(spec.cost):
                link.functions[key] = spec.cost

    def set_target(self, loss_channel: LossChannel, target: Targets) -> None:
        """Gives that channel of every neighbour these targets, from the next step on."""
        self._core.set_target(tuples.from_channel(loss_channel), channels.target_table(target))

    def step(self, switch_modes: bool = False) -> None:
        """Switches mode if asked, and takes the messages. In gradient mode it answers and forgets the newest.

        If the communicator raises, so does this, and the estimates stay kept for the next step.
        """
        self._core.step(bool(switch_modes))
        self._link.raise_interruption()

    def run(self, stop: threading.Event | None = None) -> None:
        """Steps, and switches mode every period, until `stop` is set, Ctrl-C, or its context's `shutdown`."""
        run = self._link.run = _Run(stop or threading.Event())
        try:
            _runs.add(run)
            self._core.run(run.source)
        finally:
            _runs.discard(run)
            run.ended.set()
        self._link.raise_interruption()

    def announce_mode(self, receiver: Id | None = None) -> None:
        """Sends the control message of the present mode to one party, or to every neighbour."""
        if receiver is not None:
            self._link.neighbors.setdefault(text_of(receiver), receiver)
        self._core.announce_mode(None if receiver is None else text_of(receiver))

    def average_per_sender(self) -> list[SenderAverage]:
        """The mean and the covariance of each sender's kept estimates, averaged."""
        return [
            SenderAverage(self._link.senders.get(sender, sender), count, tuples.to_estimate(estimate))
            for sender, count, estimate in self._core.average_per_sender()
        ]

    def take_other_messages(self) -> list[Any]:
        """Takes the messages that were not info messages, as they came. Only the newest are held."""
        return self._link.take_others()

    def stats(self) -> dict[str, int]:
        """Counts of what became of the messages so far."""
        return self._core.stats()
