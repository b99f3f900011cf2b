"""Transports, and the link by which the engine's node and client use any of them."""

import collections
import logging
import time
import weakref
from collections.abc import Iterable
from typing import Any, Protocol

from .. import _core
from . import tuples
from .messages import Id, Message
from .tuples import Record

_MOST_OTHER_MESSAGES = 10_000
_NAP_SECONDS = 0.005  # Between polls of a communicator that cannot wait
_LONGEST_WAIT_SECONDS = 0.05  # So that Ctrl-C and a stop are soon seen

log = logging.getLogger("fusegrad")


class Communicator(Protocol):
    """One party's end of a transport. Its class may add any other method of `Endpoint`."""

    def get_messages(self) -> Iterable[Any]:
        """Takes what has arrived, oldest first, without waiting."""

    def send_message(self, message: Any, /) -> object: ...


class Endpoint:
    """A communicator of the engine's. Ids arrive as text."""

    def __init__(self, core: _core.Communicator) -> None:
        self._open: _core.Communicator | None = core

    @property
    def _core(self) -> _core.Communicator:
        if self._open is None:
            raise ValueError("this communicator is closed")
        return self._open

    def get_messages(self) -> list[Message]:
        return [tuples.to_message(record) for record in self._core.receive()]

    def send_message(self, message: Any) -> None:
        self.send_messages([message])

    def send_messages(self, messages: Iterable[Any]) -> None:
        self._core.send([tuples.from_message(message) for message in messages])

    def wait(self, timeout: float) -> None:
        """Returns when a message is there to take, or after so many seconds."""
        self._core.wait(timeout)

    def recoveries(self, receiver: Id) -> int:
        """How often the way to `receiver` has come back. When it rises, a client sends again."""
        return self._core.recoveries(tuples.text_of(receiver))


class InProcessNetwork:
    """Carries messages between the threads of one process."""

    def __init__(self) -> None:
        self._core = _core.InProcessNetwork()

    def connect(self, id: Id) -> Endpoint:
        """The communicator that receives what is sent to `id`, including what was sent before this call."""
        return Endpoint(self._core.connect(tuples.text_of(id)))


class Link:
    """Turns a communicator's messages into records and back. Those that are not for the engine wait here."""

    def __init__(self, communicator: Communicator) -> None:
        for method in ("get_messages", "send_message"):
            if not callable(getattr(communicator, method, None)):
                raise TypeError(f"a communicator needs {method}, which {type(communicator).__name__} lacks")
        self.communicator: Any = communicator
        self.others: collections.deque[Any] = collections.deque(maxlen=_MOST_OTHER_MESSAGES)
        # The engine holds only this. The collector cannot see what the engine holds, so a cycle through it,
        # as from a communicator or a cost back to its node, would never be freed.
        self.weak = weakref.proxy(self)

    def accept(self, message: Any) -> Record | None:
        """Returns the message's record, if the message is for the engine."""
        return None if tuples.kind_of(message) is None else tuples.from_message(message)

    def restore(self, record: Record) -> Any:
        """Returns the record's message, with the ids and channel that the host knows."""
        return tuples.to_message(record)

    def receive(self) -> list[Record]:
        records = []
        for message in self.communicator.get_messages():
            try:
                record = self.accept(message)
            except (AttributeError, TypeError, ValueError) as error:
                log.warning("a message from %r was left for the host: %s", message.sender, error)
                record = None
            if record is None:
                self.others.append(message)
            else:
                records.append(record)
        return records

    def send(self, records: list[Record]) -> None:
        messages = [self.restore(record) for record in records]
        if hasattr(type(self.communicator), "send_messages"):
            self.communicator.send_messages(messages)
        else:
            for message in messages:
                self.communicator.send_message(message)

    def wait(self, seconds: float) -> None:
        if hasattr(type(self.communicator), "wait"):
            self.communicator.wait(min(seconds, _LONGEST_WAIT_SECONDS))
        else:
            time.sleep(min(seconds, _NAP_SECONDS))

    def recoveries(self, receiver: str) -> int:
        return self.communicator.recoveries(receiver) if hasattr(type(self.communicator), "recoveries") else 0

    def take_others(self) -> list[Any]:
        return [self.others.popleft() for _ in range(len(self.others))]
