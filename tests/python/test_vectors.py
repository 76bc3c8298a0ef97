"""Checks the client against every vector in docs/reference/protocol.md."""

import hashlib
import itertools
import re
import unittest
from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from client import Message, Pass, RefusedError, acks, datagrams, items
from client.handshake import DEFAULT_MODES, Handshake, Session, Terms, identity
from client.notation import Reader, sized, uint, varint
from client.reliable import Incoming
from client.unreliable import Joiner

PAGE = (Path(__file__).parents[2] / "docs/reference/protocol.md").read_text(encoding="utf-8")


def read_vectors() -> dict[str, bytes]:
    vectors: dict[str, bytes] = {}
    name = ""
    blocks = "".join(re.findall(r"```vectors\n(.*?)```", PAGE, re.DOTALL))
    for word in re.sub("#.*", "", blocks).split():
        if word.endswith(":"):
            name = word.removesuffix(":")
            vectors[name] = b""
        else:
            digits, _, times = word.partition("*")
            vectors[name] += bytes.fromhex(digits) * int(times or 1)
    return vectors


VECTORS = read_vectors()


BARE = Terms(resets=None, path_size=None, parity=False)


class Vectors(unittest.TestCase):
    def setUp(self) -> None:
        self.unchecked = set(VECTORS)

    def vector(self, name: str) -> bytes:
        self.unchecked.discard(name)
        return VECTORS[name]

    def check(self, name: str, actual: bytes) -> None:
        self.assertEqual(actual.hex(), self.vector(name).hex(), name)

    def test_every_vector(self) -> None:
        for part in (
            self.numbers,
            self.open_handshake,
            self.checks,
            self.reset,
            self.ticket,
            self.sealed_datagrams,
            self.single_items,
            self.talk,
            self.repairs,
        ):
            with self.subTest(part.__name__):
                part()
        self.assertEqual(self.unchecked, set())

    def numbers(self) -> None:
        for name in VECTORS:
            match name.split("."):
                case ["varint", value]:
                    self.check(name, varint(int(value)))
                    self.assertEqual(Reader(VECTORS[name]).varint(), int(value))
                case ["expand", low, expected]:
                    self.check(name, uint(datagrams.expand(int(low), int(expected)), 8))

    def handshake(self, prefix: str, entry: Pass | None) -> Session:
        who = identity("", 0, DEFAULT_MODES)
        self.check("identity", who)
        nonce, ephemeral = self.vector("nonce"), self.vector("client.ephemeral")
        handshake = Handshake(who, BARE, entry, nonce, ephemeral)
        self.check(prefix + "hello", handshake.request)
        with self.assertRaises(RefusedError) as refused:
            for handshake.asked in 1, 2, 3:
                handshake.take(self.vector("refuse"))
        self.assertEqual(handshake.asked, 3)
        self.assertEqual(refused.exception.cause, 1)
        handshake.take(self.vector("cookie"))
        self.check(prefix + "initiate", handshake.request)

        accept = self.vector(prefix + "accept")
        self.assertIsNone(handshake.take(accept[:60] + bytes([accept[60] ^ 1]) + accept[61:]))
        session = handshake.take(accept)
        assert session is not None
        self.check("connection", session.connection_id)
        self.check("server.terms", session.server_terms.encode())
        self.check(prefix + "client.secret", session.keys.client_secret)
        self.check(prefix + "server.secret", session.keys.server_secret)
        return session

    def public(self, name: str) -> bytes:
        private = X25519PrivateKey.from_private_bytes(self.vector(name))
        return private.public_key().public_bytes_raw()

    def open_handshake(self) -> None:
        self.check("client.terms", BARE.encode())
        self.check("server.public", self.handshake("", None).keys.server_key or b"")
        self.check("server.public", self.public("server.key"))
        self.assertEqual(self.vector("accept")[19:51], self.public("server.ephemeral"))

    def checks(self) -> None:
        who, nonce = self.vector("identity"), self.vector("nonce")
        handshake = Handshake(who, BARE, None, nonce, self.vector("client.ephemeral"))
        refuse, cookie = self.vector("checked.refuse"), self.vector("checked.cookie")
        for answer in refuse, cookie:
            handshake.take(answer[:18] + bytes([answer[18] ^ 4]) + answer[19:])
        self.check("hello", handshake.request)
        with self.assertRaises(RefusedError):
            handshake.take(refuse)
        handshake.take(cookie)
        self.check("initiate", handshake.request)

    def reset(self) -> None:
        self.check("capable.client.terms", replace(BARE, resets=b"").encode())
        self.check("capabilities.adaptive", Terms(resets=None).encode()[15:])
        terms = Terms.read(Reader(self.vector("later.server.terms")))
        self.check("capable.server.terms", terms.encode())
        self.check("reset", datagrams.reset(terms.resets or b"", self.vector("client.first")))

    def ticket(self) -> None:
        (text,) = re.findall(r"^drumfire-ticket-1-\w+$", PAGE, re.MULTILINE)
        entry = Pass.parse(text)
        self.check("ticket.sealed", entry.ticket)
        body = uint(42, 8) + uint(2_000_000_000, 8) + entry.secret
        body += sized(b"eu-1") + sized(b"lobby") + sized(b"\1\2")
        self.check("ticket.body", body)
        key, serial = self.vector("ticket.key"), entry.ticket[5:17]
        head = b"\1" + hashlib.sha256(key).digest()[:4] + serial
        self.check("ticket.sealed", head + ChaCha20Poly1305(key).encrypt(serial, body, head))
        self.handshake("ticketed.", entry)

    def sealed_datagrams(self) -> None:
        for end, epoch in ("client", 0), ("client", 4), ("server", 0):
            self.check(f"{end}.key.{epoch}", datagrams.key(self.vector(f"{end}.secret"), epoch))
        connection = self.vector("connection")
        for end, which, number, urgency in (
            ("client", "first", 0, datagrams.PROMPT),
            ("server", "first", 0, datagrams.PROMPT),
            ("client", "late", (1 << 24) + 5, datagrams.LAZY),
        ):
            secret, plain = self.vector(f"{end}.secret"), self.vector(f"{end}.{which}.items")
            sealed = datagrams.seal(secret, connection, number, urgency, plain)
            self.check(f"{end}.{which}", sealed)
            opened = datagrams.unseal(secret, connection, number, sealed)
            self.assertEqual(opened, (number, urgency, plain))
            self.assertIsNone(datagrams.unseal(secret, connection, number, b"\0" + sealed[1:]))

    def single_items(self) -> None:
        mixed = (1, acks.RECEIVED), (1, acks.MISSING), (1, acks.PARTLY), (998, acks.RECEIVED)
        for name, item in (
            ("item.ack.mixed", items.Ack(1000, 2500, mixed)),
            ("item.credit", items.Credit(3, 5 << 20)),
            ("item.close", items.Close(0, 0, 7, b"bye")),
            ("item.message", Message(1, b"hi")),
            ("item.keyed", Message(1, b"hi", 300)),
        ):
            self.check(name, item.encode())
            self.assertEqual(list(items.parse(VECTORS[name])), [item])

        arrivals = acks.Arrivals()
        for number in 0, 1, 2, 3, 4, 5, 8, 9:
            arrivals.note(number, acks.RECEIVED)
        self.check("item.ack", arrivals.ack())

        (challenge,) = items.parse(self.vector("item.challenge"))
        assert isinstance(challenge, items.Challenge)
        self.check("item.response", challenge.response())

        for name in "rates", "recovered", "response", "clock", "extension":
            plaintext = self.vector(f"item.{name}") + self.vector("item.message")
            self.assertEqual(list(items.parse(plaintext)), [Message(1, b"hi")], name)

        self.assertEqual(list(items.parse(self.vector("idleness"))), [])

        # This client lists none of these capabilities, so it skips their items like any extension.
        self.check("capabilities.timely", bytes([5, 0, 6, 0]))
        for name in "abandonment", "arrival":
            plaintext = self.vector(name) + self.vector("item.message")
            self.assertEqual(list(items.parse(plaintext)), [Message(1, b"hi")], name)
        self.check("announcement.capability", bytes([4, 0]))
        for name in "text", "draining", "deadline", "later":
            plaintext = self.vector(f"announcement.{name}") + self.vector("item.message")
            self.assertEqual(list(items.parse(plaintext)), [Message(1, b"hi")], name)

    def talk(self) -> None:
        for arrival in itertools.permutations(range(1, 7)):
            stream, joiner = Incoming(16_384, 100), Joiner()
            ordered, joined = [], []
            for number in arrival:
                (item,) = items.parse(self.vector(f"talk.{number}"))
                assert isinstance(item, items.Segment | items.FirstFragment | items.LaterFragment)
                self.check(f"talk.{number}", item.encode())
                if isinstance(item, items.Segment):
                    ordered += stream.take(item)
                elif message := joiner.take(item, (number, 0), 0.0):
                    joined.append(message)
            self.assertEqual(ordered, [b"hi", b"there", b"drumfire"])
            self.assertEqual(joined, [(Message(0, b"fragments"), (3, 0))])

    def repairs(self) -> None:
        talk = {number: next(items.parse(self.vector(f"talk.{number}"))) for number in range(1, 13)}
        for arrival in (3, 4, 7), (3, 6, 7), (4, 6, 7), (12, 11):
            joiner, joined = Joiner(), None
            for number in arrival:
                match talk[number]:
                    case items.Parity() as parity:
                        joined = joiner.repair(parity, number, 0.0)
                    case items.WideFragment(piece) | piece:
                        assert isinstance(piece, items.FirstFragment | items.LaterFragment)
                        joined = joiner.take(piece, (number, 0), 0.0)
            self.assertEqual(joined and joined[0], Message(0, b"fragments"))
        for order in itertools.permutations((1, 8, 9, 10)):
            stream, ordered = Incoming(16_384, 100), []
            for segment in (talk[number] for number in order):
                assert isinstance(segment, items.Segment)
                if stream.overlap(segment) is None:
                    ordered += stream.take(segment)
            self.assertEqual(ordered, [b"hi", b"there"])
