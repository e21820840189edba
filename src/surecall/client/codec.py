"""How payloads are converted and encrypted on their way to Temporal."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Self

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    DefaultPayloadConverter,
    FailureConverter,
    PayloadCodec,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
)

from surecall.keyring import Keyring

ENCODING = b"binary/encrypted"
_KEY_ID = "surecall-key-id"


class EncryptionCodec(PayloadCodec):
    """Encrypts whole payloads. Those it did not encrypt, such as older history, decode as they are."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        sealed = (self._keyring.encrypt(payload.SerializeToString()) for payload in payloads)
        return [
            Payload(metadata={"encoding": ENCODING, _KEY_ID: key_id.encode()}, data=blob)
            for key_id, blob in sealed
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(payload) for payload in payloads]

    def _open(self, payload: Payload) -> Payload:
        # Other codecs use the same encoding name, so the key ID is what marks a payload as ours.
        if payload.metadata.get("encoding") != ENCODING or _KEY_ID not in payload.metadata:
            return payload
        key_id = payload.metadata[_KEY_ID].decode(errors="replace")
        return Payload.FromString(self._keyring.decrypt(key_id, payload.data))


class _EncryptionAfter(EncryptionCodec, WithSerializationContext):
    """The application's codec runs first, since compressing ciphertext gains nothing."""

    def __init__(self, inner: PayloadCodec, keyring: Keyring) -> None:
        super().__init__(keyring)
        self._inner = inner

    def with_context(self, context: SerializationContext) -> Self:
        if isinstance(self._inner, WithSerializationContext):
            return type(self)(self._inner.with_context(context), self._keyring)
        return self

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await super().encode(await self._inner.encode(payloads))

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await self._inner.decode(await super().decode(payloads))


class _EncodesFailureText(FailureConverter):
    """Mixed into an application's failure converter, to move its text where the codec reaches it."""

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        super().to_failure(exception, payload_converter, failure)  # type: ignore[safe-super]
        while True:
            if not failure.HasField("encoded_attributes"):
                text = {"message": failure.message, "stack_trace": failure.stack_trace}
                failure.encoded_attributes.CopyFrom(payload_converter.to_payload(text))
                failure.message, failure.stack_trace = "Encoded failure", ""
            if not failure.HasField("cause"):
                return
            failure = failure.cause


@cache
def _encoding_text(converter: type[FailureConverter]) -> type[FailureConverter]:
    if converter is DefaultFailureConverter:
        return DefaultFailureConverterWithEncodedAttributes
    if issubclass(converter, DefaultFailureConverterWithEncodedAttributes | _EncodesFailureText):
        return converter
    return type(converter.__name__, (_EncodesFailureText, converter), {})


def data_converter(base: DataConverter, keyring: Keyring | None) -> DataConverter:
    """`base` with pydantic support and, given a keyring, encryption. What `base` customises is kept."""
    if base.payload_converter_class is DefaultPayloadConverter:
        base = replace(base, payload_converter_class=PydanticPayloadConverter)
    if keyring is None:
        return base
    codec = base.payload_codec
    if not isinstance(codec, EncryptionCodec):
        codec = EncryptionCodec(keyring) if codec is None else _EncryptionAfter(codec, keyring)
    failures = _encoding_text(base.failure_converter_class)
    if codec is base.payload_codec and failures is base.failure_converter_class:
        return base
    return replace(base, payload_codec=codec, failure_converter_class=failures)
