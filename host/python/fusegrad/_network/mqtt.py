"""A transport over an MQTT 5 broker."""

import logging
import os

from .. import _core
from . import tuples
from .communicators import Endpoint, log
from .messages import Id, Message


class MqttCommunicator(Endpoint):
    """Receives on `fusegrad/<id>/+` and sends to `fusegrad/<receiver>/<id>`, as `fusegrad serve` does.

    `broker` is `mqtt://HOST[:PORT]`, or `mqtts://…` for TLS. It reconnects by itself; what is sent meanwhile
    is lost, which a `NeighborClient` makes good. `format`, "frames" or "json", is for a party that has not
    been heard from. `max_payload` is for a broker that has a limit and does not state it. Connections and
    faults go to the logger "fusegrad" as messages are taken. A password goes to another host only over TLS,
    unless `allow_cleartext_password` is set.
    """

    def __init__(
        self,
        id: Id,
        broker: str = "mqtt://127.0.0.1:1883",
        *,
        user: str = "",
        password: str = "",
        ca_file: str | os.PathLike[str] = "",
        cert_file: str | os.PathLike[str] = "",
        key_file: str | os.PathLike[str] = "",
        format: str = "frames",
        max_payload: int = 0,
        allow_cleartext_password: bool = False,
    ) -> None:
        if format not in ("frames", "json"):
            raise ValueError(f"format must be 'frames' or 'json', not {format!r}")
        options: dict[str, str | int] = {
            "max_payload": max_payload,
            "broker": broker,
            "user": user,
            "password": password,
            "format": format,
            "allow_cleartext_password": bool(allow_cleartext_password),
        }
        files = {"ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
        options.update((name, os.fspath(path)) for name, path in files.items())
        self._log = _core.HeldLog()
        super().__init__(_core.connect_mqtt(tuples.text_of(id), options, self._log))
        self._pass_on_log()

    def get_messages(self) -> list[Message]:
        self._pass_on_log()
        return super().get_messages()

    def stats(self) -> dict[str, int]:
        """Whether it is connected, and counts of what it lost."""
        return _core.mqtt_stats(self._core)

    def close(self) -> None:
        """Gives the broker a few seconds to take what was sent, and disconnects."""
        self._open = None
        self._pass_on_log()

    def __enter__(self) -> "MqttCommunicator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pass_on_log(self) -> None:
        for level, line in self._log.take():
            log.log((logging.INFO, logging.WARNING, logging.ERROR)[level], "%s", line)
