"""What a loss node and its neighbours say to each other."""

import enum
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

from .._base.arrays import Array
from .._base.status import Status

#: Names a node, a neighbour or an object: a string, a UUID, or anything else that its `str` identifies.
Id: TypeAlias = Hashable


class FuturePastProbe(enum.Enum):
    FUTURE = 0
    PAST = 1
    PROBE = 2


class ProcessingMode(enum.Enum):
    INFO_MODE = 0
    GRADIENT_MODE = 1


class ControlCommand(enum.Enum):
    FZB = 0  #: The node has entered gradient mode.
    UUI = 1  #: The node has entered info mode.
    GetNodeInfo = 2  #: A question for the node's host.


@dataclass(frozen=True)
class LossChannel:
    """The name and mode under which a neighbour gets one cost's gradients."""

    name: str
    mode: FuturePastProbe


@dataclass(eq=False)
class ExchangeVector:
    """An estimate: a Gaussian."""

    mean: Array  #: [d]
    covariance: Array  #: [d, d]


@dataclass(eq=False)
class InfoMessage:
    """A neighbour's estimate of an object."""

    sender: Id
    receiver: Id
    object_id: Id
    state: ExchangeVector
    message_counter: int  #: The highest is the newest, unless a lower one has a later time.
    epoch: int = 0  #: Compared before the counter. A sender raises it when it restarts.
    time: float | None = None  #: In seconds, on the sender's clock
    pose: Array | None = None  #: The pose of the sender's platform: 3 or 6 numbers
    pose_cov: Array | None = None
    names: str = ""  #: The axes, as in "x,y". A channel rejects any but its own.


@dataclass(eq=False)
class GradientMessage:
    """The answer to an info message on one channel."""

    sender: Id
    receiver: Id
    object_id: Id
    gradient: Array  #: [d], with respect to the mean
    loss_channel: LossChannel
    counter: int | None = None  #: The counter of the message that it answers
    cost: float | None = None
    grad_cov: Array | None = None  #: [d, d]
    epoch: int = 0
    grad_time: float | None = None  #: On a channel that uses the messages' times
    members: int = 0  #: How many estimates its group used, or 0 if it has no group
    stale: bool = False  #: Whether the estimate that it answers has since been replaced


@dataclass
class RejectedMessage:
    """The answer to an estimate that was set aside."""

    sender: Id
    receiver: Id
    object_id: Id
    reason: Status
    loss_channel: LossChannel
    counter: int
    epoch: int = 0


@dataclass
class ControlMessage:
    sender: Id
    receiver: Id
    object_id: Id
    command: ControlCommand


Message: TypeAlias = InfoMessage | GradientMessage | RejectedMessage | ControlMessage
