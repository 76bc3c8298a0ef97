"""The one UDP socket that a connection uses from its Hello to its close."""

import contextlib
import socket


class Link:
    def __init__(self, host: str, port: int) -> None:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, kind)
        self._socket.connect(address)

    def send(self, datagram: bytes) -> None:
        # An ICMP error is not authentic, so it counts only as a loss.
        with contextlib.suppress(ConnectionError):
            self._socket.send(datagram)

    def receive(self, seconds: float) -> bytes | None:
        self._socket.settimeout(seconds)
        try:
            return self._socket.recv(2048)
        except (TimeoutError, ConnectionError):
            return None

    def close(self) -> None:
        self._socket.close()
