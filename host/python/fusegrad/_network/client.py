"""The neighbour's side of the loop."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _core
from .._base.arrays import HOST, Array, check_shape
from .._base.status import Status
from .._base.times import as_seconds
from . import tuples
from .communicators import Communicator, Link
from .messages import ExchangeVector, GradientMessage, Id, LossChannel, ProcessingMode
from .tuples import Record, text_of

#: Takes a gradient on, to the neighbour's own parameters or to its upstream neighbours.
Backward: TypeAlias = Callable[[GradientMessage], object]
GradientsByChannel: TypeAlias = dict[LossChannel, list[GradientMessage]]


@dataclass(frozen=True, eq=False)
class Variable:
    """A copy of what a client knows about one object."""

    estimate: ExchangeVector
    counter: int
    pending: bool  #: Published, and not answered yet
    waiting_for_data: bool
    gradients: GradientsByChannel
    rejections: dict[LossChannel, Status]  #: Why a channel set the present estimate aside


class _ClientLink(Link):
    def __init__(self, communicator: Communicator, parties: Iterable[Id]) -> None:
        super().__init__(communicator)
        self.parties = {text_of(party): party for party in parties}
        self.objects: dict[str, Id] = {}
        self.backwards: dict[str, Backward] = {}

    def restore(self, record: Record) -> Any:
        message = tuples.to_message(record)
        message.sender, message.receiver = (self.parties.get(party, party) for party in record[1:3])
        message.object_id = self.objects.get(record[3], record[3])
        return message

    def call_backward(self, record: Record) -> None:
        if backward := self.backwards.get(record[3]):
            backward(self.restore(record))

    def by_channel(self, records: list[Record]) -> GradientsByChannel:
        gradients: GradientsByChannel = {}
        for message in map(self.restore, records):
            gradients.setdefault(message.loss_channel, []).append(message)
        return gradients


class NeighborClient:
    """Publishes estimates to a loss node, and collects the gradients that come back.

    Each reply is applied once. One to an estimate that has since been replaced is marked `stale` or, with
    `stale="drop"`, only counted. An unanswered estimate is sent again in each info phase, when the node comes
    back, and after `resend_after` seconds without either, `max_resends` times. All that, and backward
    functions, run only inside `poll` and `wait`. Gradients from the `downstream` parties are taken too.
    `epoch` must be higher after each restart; by default it is the time.
    """

    def __init__(
        self,
        id: Id,
        communicator: Communicator,
        node: Id = "loss",
        *,
        shards: int = 1,
        epoch: int | None = None,
        downstream: Iterable[Id] = (),
        resend_after: float = 10,
        max_resends: int = 10,
        max_gradients: int = 100,
        max_held: int = 10_000,
        max_other_messages: int = 10_000,
        clock: Callable[[], float] | None = None,
        stale: str = "deliver",
    ) -> None:
        if stale not in ("deliver", "drop"):
            raise ValueError(f"stale must be 'deliver' or 'drop', not {stale!r}")
        downstream = list(downstream)
        self._link = _ClientLink(communicator, [id, node, *downstream])
        others = [text_of(party) for party in downstream]
        self._core = _core.NeighborClient(
            text_of(id),
            self._link.weak,
            text_of(node),
            shards,
            epoch,
            others,
            resend_after,
            max_resends,
            max_gradients,
            max_held,
            max_other_messages,
            clock,
            stale == "drop",
        )

    def add(self, object_id: Id, backward: Backward | None = None) -> None:
        """Registers a variable that waits for data. Other objects raise ValueError everywhere."""
        self._core.add(text_of(object_id))
        self._link.objects[text_of(object_id)] = object_id
        if backward is not None:
            self.set_backward(object_id, backward)

    def remove(self, object_id: Id) -> None:
        self._core.remove(text_of(object_id))
        self._link.objects.pop(text_of(object_id), None)
        self._link.backwards.pop(text_of(object_id), None)

    def set_backward(self, object_id: Id, backward: Backward) -> None:
        """If the variable had none, the gradients that it holds go to this one at the next `poll`."""
        weak = self._link.weak
        self._link.backwards[text_of(object_id)] = backward
        self._core.set_backward(text_of(object_id), lambda record: weak.call_backward(record))

    def set(self, object_id: Id, mean: Array, cov: Array, **keywords: Any) -> None:
        """Publishes the estimate with the next counter. The keywords are those of `set_many`."""
        self.set_many({object_id: (mean, cov)}, **keywords)

    def set_many(
        self,
        estimates: Mapping[Any, tuple[Array, Array]],
        *,
        publish: bool = True,
        time: float | None = None,
        pose: Array | None = None,
        pose_cov: Array | None = None,
    ) -> None:
        """Publishes several estimates in one batch, which is many times quicker through a broker.

        `time` and `pose` say when they were all made, and where the platform was. Without `publish`, a remote
        update does not echo.
        """
        records = {}
        for object_id, (mean, cov) in estimates.items():
            mean, cov = HOST.reals("mean", mean, "float64"), HOST.reals("cov", cov, "float64")
            because = f"its mean has shape {mean.shape}"
            check_shape(f"the cov of {object_id!r}", cov, because, (mean.size, mean.size))
            records[text_of(object_id)] = (mean, cov)
        self._core.set_many(
            records, publish, as_seconds(time), (tuples.flat("pose", pose), tuples.flat("pose_cov", pose_cov))
        )

    def mark_waiting_for_data(self, object_id: Id) -> None:
        """Stops resending the object's estimate, and ignores replies to it, until it is set again."""
        self._core.mark_waiting_for_data(text_of(object_id))

    def get(self, object_id: Id) -> Variable:
        estimate, counter, pending, waiting, gradients, rejections = self._core.get(text_of(object_id))
        reasons = {tuples.to_channel(channel): Status(reason) for channel, reason in rejections.items()}
        by_channel = self._link.by_channel(gradients)
        return Variable(tuples.to_estimate(estimate), counter, pending, waiting, by_channel, reasons)

    def take_gradients(self, object_id: Id) -> GradientsByChannel:
        return self._link.by_channel(self._core.take_gradients(text_of(object_id)))

    def poll(self) -> int:
        """Takes what has arrived, without waiting. Returns how many replies it applied."""
        return self._core.poll()

    def wait(self, object_id: Id | None = None, *, timeout: float) -> bool:
        """Polls until that variable, or every one, has its answer. Returns False if the seconds ran out."""
        return self._core.wait(None if object_id is None else text_of(object_id), timeout)

    def wait_all(self, timeout: float) -> bool:
        """Polls until every variable has its answer. Returns False if the seconds ran out."""
        return self.wait(timeout=timeout)

    @property
    def node_mode(self) -> ProcessingMode | None:
        """The last that the node announced, if it has."""
        mode = self._core.node_mode()
        return None if mode is None else ProcessingMode(mode)

    @property
    def stale_replies(self) -> int:
        """How many replies were to estimates that had since been replaced, whether delivered or dropped."""
        return self._core.stale_replies()

    def take_other_messages(self) -> list[Any]:
        """Takes the messages that were neither replies nor the node's announcements."""
        return [*map(self._link.restore, self._core.take_other_messages()), *self._link.take_others()]
