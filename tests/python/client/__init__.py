"""A minimal drumfire client, written from docs/reference/protocol.md, to be read beside it.

It runs on the caller's thread, and takes each of the page's permitted short cuts.

    connection = Connection(Link("127.0.0.1", 7777))
    connection.send(3, b"hello")
    print(connection.receive().data)
    connection.close(code=7, text="bye")
"""

from .connection import ClosedError, Connection
from .handshake import Pass, RefusedError
from .items import Message
from .link import Link

__all__ = ["ClosedError", "Connection", "Link", "Message", "Pass", "RefusedError"]
