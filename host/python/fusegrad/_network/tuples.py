"""Messages to and from the tuples that host/python/records.hpp describes.

A message is known by its attributes, and an enumerator by its name, so a host's own classes work.
"""

import enum
import numbers
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import HOST, Array
from .._base.status import Status
from .._base.times import as_seconds
from .messages import (
    ControlCommand,
    ControlMessage,
    ExchangeVector,
    FuturePastProbe,
    GradientMessage,
    Id,
    InfoMessage,
    LossChannel,
    Message,
    RejectedMessage,
)

Record: TypeAlias = tuple[Any, ...]

INFO, GRADIENT, REJECTED, CONTROL = range(4)
_ATTRIBUTES = {
    INFO: ("state", "message_counter"),
    GRADIENT: ("gradient", "loss_channel", "counter"),
    REJECTED: ("reason", "loss_channel", "counter"),
    CONTROL: ("command",),
}
_NOTHING = np.empty(0)


def text_of(id: Id) -> str:
    text = str(id)
    text.encode()  # Raises a ValueError for what the engine cannot hold.
    return text


def _number_in(kind: type[enum.Enum], given: Any) -> int:
    name = str(getattr(given, "name", given)).upper().replace("-", "_")
    for member in kind:
        if member.name.upper() == name:
            return int(member.value)
    raise ValueError(f"{given!r} is not one of {kind.__name__}'s {', '.join(kind.__members__)}")


def _counter(name: str, given: Any) -> int:
    if not hasattr(given, "__index__") or not 0 <= operator.index(given) < 2**64:
        raise ValueError(f"a message's {name} must be an integer from 0 to 2**64 - 1, not {given!r}")
    return operator.index(given)


def flat(name: str, array: Array | None) -> NDArray[np.float64]:
    return _NOTHING if array is None else HOST.reals(name, array, "float64").ravel()


def _square(values: NDArray[np.float64], dim: int) -> NDArray[np.float64]:
    return values.reshape(dim, dim) if values.size == dim * dim else values


def from_channel(channel: Any) -> Record:
    return text_of(channel.name), _number_in(FuturePastProbe, channel.mode)


def to_channel(record: Record) -> LossChannel:
    return LossChannel(record[0], FuturePastProbe(record[1]))


def to_estimate(record: Record) -> ExchangeVector:
    mean, cov = record
    return ExchangeVector(mean, _square(cov, len(mean)))


def _number(message: Any, name: str) -> float | None:
    """A host's own class may mean something else by that name, which then matters to no channel."""
    value = as_seconds(getattr(message, name, None))
    return float(value) if isinstance(value, numbers.Real) else None


def _pose_of(message: Any) -> Record:
    try:
        return flat("pose", getattr(message, "pose", None)), flat(
            "pose_cov", getattr(message, "pose_cov", None)
        )
    except ValueError:
        return np.array([np.nan]), _NOTHING  # Which is no pose to a channel that wants one


def _names_of(message: Any) -> str:
    names = getattr(message, "names", "")
    names = ",".join(map(str, names)) if isinstance(names, list | tuple) else names
    return text_of(names) if isinstance(names, str) else ""


def kind_of(message: Any) -> int | None:
    for kind, names in _ATTRIBUTES.items():
        if all(hasattr(message, name) for name in ("sender", "object_id", *names)):
            return kind
    return None


def from_message(message: Any) -> Record:
    """Raises a ValueError unless it can be answered or delivered."""
    kind = kind_of(message)
    if kind is None:
        raise ValueError(f"a {type(message).__name__} lacks the attributes of every kind of message")
    head = (kind, *map(text_of, (message.sender, getattr(message, "receiver", ""), message.object_id)))
    if kind == CONTROL:
        return *head, _number_in(ControlCommand, message.command)
    counter = _counter("counter", message.message_counter if kind == INFO else message.counter)
    head = (*head, counter, _counter("epoch", getattr(message, "epoch", 0)))
    if kind == INFO:
        try:
            estimate = flat("mean", message.state.mean), flat("covariance", message.state.covariance)
        except (AttributeError, ValueError):
            estimate = _NOTHING, _NOTHING  # Which a node rejects as malformed
        return *head, estimate, _number(message, "time"), _pose_of(message), _names_of(message)
    channel = from_channel(message.loss_channel)
    if kind == REJECTED:
        return *head, channel, _number_in(Status, message.reason)
    cost, grad_cov = getattr(message, "cost", None), flat("grad_cov", getattr(message, "grad_cov", None))
    return (
        *head,
        channel,
        (None if cost is None else float(cost), flat("gradient", message.gradient), grad_cov),
        _number(message, "grad_time"),
        int(_number(message, "members") or 0),
    )


def to_message(record: Record) -> Message:
    """With ids as text."""
    kind, sender, receiver, object_id, *rest = record
    if kind == CONTROL:
        return ControlMessage(sender, receiver, object_id, ControlCommand(rest[0]))
    counter, epoch, *rest = rest
    if kind == INFO:
        pose, cov = rest[2]
        stamp = rest[1], pose if pose.size else None, _square(cov, len(pose)) if cov.size else None
        return InfoMessage(sender, receiver, object_id, to_estimate(rest[0]), counter, epoch, *stamp, rest[3])
    channel = to_channel(rest[0])
    if kind == REJECTED:
        return RejectedMessage(sender, receiver, object_id, Status(rest[1]), channel, counter, epoch)
    cost, gradient, grad_cov = rest[1]
    grad_cov = _square(grad_cov, len(gradient)) if grad_cov.size else None
    return GradientMessage(
        sender, receiver, object_id, gradient, channel, counter, cost, grad_cov, epoch, *rest[2:]
    )
