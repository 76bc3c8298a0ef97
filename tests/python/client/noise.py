"""The initiator's side of the two patterns in "Noise"."""

import copy
import hashlib
import hmac
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .notation import MalformedError, Reader

OPEN = b"Noise_NX_25519_AESGCM_SHA256"
TICKETED = b"Noise_NNpsk0_25519_AESGCM_SHA256"


@dataclass(frozen=True)
class Outcome:
    payload: bytes
    server_key: bytes | None
    client_secret: bytes
    server_secret: bytes


class _State:
    """Noise's SymmetricState. Neither pattern uses a key twice, so it needs no counter."""

    def __init__(self, name: bytes) -> None:
        self.h = self.ck = name.ljust(32, b"\0")
        self.k = b""

    def mix_hash(self, data: bytes) -> None:
        self.h = hashlib.sha256(self.h + data).digest()

    def hkdf(self, material: bytes) -> tuple[bytes, bytes, bytes]:
        t = hmac.digest(self.ck, material, "sha256")
        a = hmac.digest(t, b"\1", "sha256")
        b = hmac.digest(t, a + b"\2", "sha256")
        return a, b, hmac.digest(t, b + b"\3", "sha256")

    def mix_key(self, material: bytes) -> None:
        self.ck, self.k, _ = self.hkdf(material)

    def encrypt(self, plain: bytes) -> bytes:
        sealed = AESGCM(self.k).encrypt(bytes(12), plain, self.h)
        self.mix_hash(sealed)
        return sealed

    def decrypt(self, sealed: bytes) -> bytes:
        try:
            plain = AESGCM(self.k).decrypt(bytes(12), sealed, self.h)
        except InvalidTag as error:
            raise MalformedError("the Noise message does not decrypt") from error
        self.mix_hash(sealed)
        return plain


class Initiator:
    """Writes `first_message` as it is made, and then reads the answer."""

    def __init__(self, private: bytes, prologue: bytes, payload: bytes, psk: bytes | None) -> None:
        self._ephemeral = X25519PrivateKey.from_private_bytes(private)
        self._ticketed = psk is not None
        self._state = state = _State(TICKETED if self._ticketed else OPEN)
        public = self._ephemeral.public_key().public_bytes_raw()
        state.mix_hash(prologue)
        if psk is None:
            state.mix_hash(public)
            state.mix_hash(payload)
            self.first_message = public + payload
        else:
            state.ck, extra, state.k = state.hkdf(psk)
            state.mix_hash(extra)
            state.mix_hash(public)
            state.mix_key(public)
            self.first_message = public + state.encrypt(payload)

    def finish(self, message: bytes) -> Outcome:
        # Work on a copy, so that a forged answer does not spoil the real one.
        state = copy.copy(self._state)
        reader = Reader(message)
        remote = reader.take(32)
        state.mix_hash(remote)
        if self._ticketed:
            state.mix_key(remote)
        state.mix_key(self._dh(remote))
        server_key = None
        if not self._ticketed:
            server_key = state.decrypt(reader.take(48))
            state.mix_key(self._dh(server_key))
        payload = state.decrypt(reader.take(reader.left))
        client_secret, server_secret, _ = state.hkdf(b"")
        return Outcome(payload, server_key, client_secret, server_secret)

    def _dh(self, public: bytes) -> bytes:
        try:
            return self._ephemeral.exchange(X25519PublicKey.from_public_bytes(public))
        except ValueError as error:
            raise MalformedError("a public key has low order") from error
