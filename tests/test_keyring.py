import base64
import zlib

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import DataConverter, DefaultFailureConverter, DefaultPayloadConverter, PayloadCodec

from surecall.api.errors import ConfigurationError
from surecall.api.messages import Principal
from surecall.client.codec import data_converter
from surecall.keyring import Keyring

KEY = base64.b64encode(bytes(range(224, 256))).decode()
KEYRING = Keyring.parse(f"a:{KEY}")


def test_the_first_key_encrypts_and_all_decrypt():
    key_id, blob = KEYRING.encrypt(b"text")
    rotated = Keyring.parse(f"{Keyring.generate()},a:{KEY}")
    assert rotated.decrypt(key_id, blob) == b"text"
    assert rotated.encrypt(b"text")[0] == rotated.current_id != "a"
    assert KEYRING.encrypt(b"text")[1] != blob


@pytest.mark.parametrize(
    "setting",
    [
        f" a : {KEY} ,\r\n",
        f'"a:{KEY}"',
        f"b:{KEY}\na:{KEY}",
        "a:" + KEY.replace("+", "-").replace("/", "_").rstrip("="),
    ],
)
def test_the_setting_is_read_as_people_write_it(setting):
    assert Keyring.parse(setting).decrypt(*KEYRING.encrypt(b"text")) == b"text"


@pytest.mark.parametrize("setting", ["", KEY, f"{KEY}:a", f"a:{KEY[:30]}", f"a:{KEY},a:{KEY}", f":{KEY}"])
def test_a_bad_setting_gives_the_remedy_and_no_key(setting):
    with pytest.raises(ConfigurationError, match="surecall keys new") as raised:
        Keyring.parse(setting)
    assert KEY[:8] not in str(raised.value)


def test_missing_keys_wrong_keys_and_damage_are_named():
    key_id, blob = KEYRING.encrypt(b"text")
    with pytest.raises(ConfigurationError, match="'a', which SURECALL_ENCRYPTION_KEYS lacks"):
        Keyring.parse(Keyring.generate()).decrypt(key_id, blob)
    for keyring, data in [(Keyring({"a": bytes(32)}), blob), (KEYRING, blob[:-1]), (KEYRING, b"")]:
        with pytest.raises(ConfigurationError, match="wrong for this data"):
            keyring.decrypt(key_id, data)


class Compression(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(data=zlib.compress(payload.SerializeToString())) for payload in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(payload.data)) for payload in payloads]


class OwnFailures(DefaultFailureConverter):
    pass


class OwnPayloads(DefaultPayloadConverter):
    pass


BASES = [
    DataConverter.default,
    DataConverter(payload_codec=Compression(), failure_converter_class=OwnFailures),
]


@pytest.mark.parametrize("base", BASES)
async def test_payloads_are_encrypted_and_older_ones_still_read(base):
    converter = data_converter(base, KEYRING)
    value = Principal(tenant="acme", user="private")
    [payload] = await converter.encode([value])
    assert payload.metadata["encoding"] == b"binary/encrypted"
    assert b"private" not in payload.SerializeToString()
    older = await data_converter(base, None).encode([value])
    assert await converter.decode([payload, *older], [Principal] * 2) == [value] * 2
    assert data_converter(converter, KEYRING) is converter


@pytest.mark.parametrize("base", BASES)
async def test_failures_are_encrypted_with_their_causes(base):
    converter = data_converter(base, KEYRING)
    error = RuntimeError("private outer")
    error.__cause__ = ValueError("private inner")
    await converter.encode_failure(error, failure := Failure())
    assert b"private" not in failure.SerializeToString()
    decoded = await converter.decode_failure(failure)
    assert (decoded.message, decoded.cause.message) == ("private outer", "private inner")


def test_only_the_default_payload_converter_is_replaced():
    assert data_converter(DataConverter.default, None).payload_converter_class is PydanticPayloadConverter
    assert data_converter(DataConverter(OwnPayloads), KEYRING).payload_converter_class is OwnPayloads
