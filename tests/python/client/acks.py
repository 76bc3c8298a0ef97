"""Writing acks and reading them: "Acknowledgements"."""

from collections.abc import Iterable

from .datagrams import expand
from .items import Ack
from .notation import MalformedError

RECEIVED, MISSING, LOST, PARTLY = range(4)
MAX_RUNS = 64


class Arrivals:
    """Which of the server's datagrams came. A gap is lost at once, and stays lost."""

    def __init__(self) -> None:
        self.expected = 0
        self._runs: list[tuple[int, int]] = []  # (length, status), from the newest downward

    def is_new(self, number: int) -> bool:
        """Counts a late datagram as old: the server sends its reliable data again anyway."""
        return number >= self.expected

    def note(self, number: int, status: int) -> None:
        if number > self.expected:
            self._extend(number - self.expected, LOST)
        self._extend(1, status)
        self.expected = number + 1

    def _extend(self, length: int, status: int) -> None:
        if self._runs and self._runs[0][1] == status:
            length += self._runs.pop(0)[0]
        self._runs = [(length, status), *self._runs[: MAX_RUNS - 1]]

    def ack(self) -> bytes:
        """The ack item, or no bytes while nothing has come."""
        if not self._runs:
            return b""
        return Ack((self.expected - 1) & 0xFFFFFF, 0, tuple(self._runs)).encode()


def settle(ack: Ack, next_number: int, waiting: Iterable[int]) -> dict[int, bool]:
    """For each waiting number whose fate the ack tells, whether its reliable data arrived."""
    newest = expand(ack.newest, next_number)
    if newest >= next_number or sum(length for length, _ in ack.runs) > newest + 1:
        raise MalformedError("an ack names a datagram that was never sent")
    statuses = {number: _status(ack, newest - number) for number in waiting if number <= newest}
    return {number: status != LOST for number, status in statuses.items() if status != MISSING}


def _status(ack: Ack, depth: int) -> int:
    for length, status in ack.runs:
        if depth < length:
            return status
        depth -= length
    return LOST
