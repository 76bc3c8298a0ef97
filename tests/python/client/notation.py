"""The field types of "Notation": big-endian integers, varints and sized bytes."""


class MalformedError(Exception):
    """Bytes that break the protocol. In an authentic datagram, this is a violation."""


def uint(value: int, size: int) -> bytes:
    return value.to_bytes(size, "big")


def varint(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def sized(data: bytes) -> bytes:
    return varint(len(data)) + data


class Reader:
    """Takes fields from the front of some bytes."""

    def __init__(self, data: bytes | bytearray) -> None:
        self._data = data
        self.position = 0

    @property
    def left(self) -> int:
        return len(self._data) - self.position

    def take(self, size: int) -> bytes:
        if size > self.left:
            raise MalformedError("a field is cut short")
        self.position += size
        return bytes(self._data[self.position - size : self.position])

    def uint(self, size: int) -> int:
        return int.from_bytes(self.take(size), "big")

    def varint(self) -> int:
        value = 0
        for shift in range(0, 63, 7):
            byte = self.uint(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise MalformedError("a varint has more than nine bytes")

    def varint32(self) -> int:
        value = self.varint()
        if value >= 1 << 32:
            raise MalformedError("a varint32 is too large")
        return value

    def sized(self) -> bytes:
        return self.take(self.varint())
