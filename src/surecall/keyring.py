"""The keys that encrypt stored content and Temporal payloads."""

import base64
import hmac
import re
import secrets
from collections.abc import Mapping
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from surecall.api.errors import ConfigurationError

_SETTING = "SURECALL_ENCRYPTION_KEYS"
_KEY_BYTES = 32
_NONCE_BYTES = 12
# An ID is shorter than a key, so a key pasted in its place is refused, not quoted in a later error.
_ID = re.compile(r"[\w.-]{1,32}", re.ASCII)
_KEY = re.compile(r"[\w+/-]{43}=?", re.ASCII)


class Keyring:
    """AES-256-GCM keys by ID. The first encrypts and all decrypt, so keys rotate without downtime."""

    def __init__(self, keys: Mapping[str, bytes]) -> None:
        self._ciphers = {key_id: AESGCM(key) for key_id, key in keys.items()}
        self._digest_keys = {id: hmac.digest(key, b"surecall search", "sha256") for id, key in keys.items()}
        self.ids = tuple(keys)
        self.current_id = self.ids[0]

    @classmethod
    def parse(cls, setting: str) -> Self:
        """Read `id:base64key` entries, separated by commas or white space."""
        tidied = ":".join(part.strip() for part in setting.strip().strip("\"'").split(":"))
        keys: dict[str, bytes] = {}
        for position, entry in enumerate(tidied.replace(",", " ").split(), start=1):
            key_id, colon, key = entry.partition(":")
            if not colon or not _ID.fullmatch(key_id):
                raise _unusable(
                    f"entry {position} is not id:base64key, with an ID of up to 32 letters, digits, "
                    "dots, dashes or underscores"
                )
            if not _KEY.fullmatch(key):
                raise _unusable(f"the key in entry {position} is not {_KEY_BYTES} bytes in base64")
            if key_id in keys:
                raise _unusable(f"entry {position} repeats the ID {key_id!r}")
            keys[key_id] = base64.urlsafe_b64decode(key.rstrip("=") + "=")
        if not keys:
            raise _unusable("it holds no key")
        return cls(keys)

    @staticmethod
    def generate() -> str:
        """One new entry for the setting."""
        key = base64.urlsafe_b64encode(secrets.token_bytes(_KEY_BYTES)).decode()
        return f"k{secrets.token_hex(4)}:{key}"

    def encrypt(self, data: bytes) -> tuple[str, bytes]:
        """The ID of the key used, and the nonce followed by the ciphertext."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return self.current_id, nonce + self._ciphers[self.current_id].encrypt(nonce, data, None)

    def digest(self, key_id: str, data: bytes) -> bytes:
        """HMAC-SHA-256, under a key that is derived from this one."""
        return hmac.digest(self._digest_keys[key_id], data, "sha256")

    def decrypt(self, key_id: str, blob: bytes) -> bytes:
        if key_id not in self._ciphers:
            raise ConfigurationError(
                f"This data was encrypted with the key {key_id[:40]!r}, which {_SETTING} lacks. "
                "Add that key's entry after the current one."
            )
        try:
            return self._ciphers[key_id].decrypt(blob[:_NONCE_BYTES], blob[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise ConfigurationError(
                f"The key {key_id!r} in {_SETTING} is wrong for this data, or the data is damaged. "
                "Restore the key that had this ID when the data was written."
            ) from None


def _unusable(cause: str) -> ConfigurationError:
    return ConfigurationError(f"{_SETTING} is unusable: {cause}. `surecall keys new` prints a valid entry.")
