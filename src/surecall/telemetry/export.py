"""Exporting spans as the standard `OTEL_*` variables say."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import trace

from surecall.api.errors import ConfigurationError
from surecall.telemetry import spans

INSTALL = "Install Surecall from its clone or wheel with the extra: pip install 'PATH[telemetry]'"
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


@contextmanager
def exporting_spans(service: str = "surecall-worker") -> Iterator[None]:
    """Does nothing unless the variables ask for traces. A provider that the application has set stays."""
    names = _exporter_names()
    if not names or spans.is_on():
        yield
        return
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise ConfigurationError(f"OTEL_* asks for traces, and the SDK is missing. {INSTALL}") from None

    resource = Resource.create({"surecall.version": version("surecall")})
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": service}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for name in names:
        provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()


def _variable(*names: str) -> str:
    """The first of these that is set."""
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def _exporter_names() -> list[str]:
    if _variable("SDK_DISABLED") == "true":
        return []
    has_endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    listed = _variable("TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    return [name for name in map(str.strip, listed.split(",")) if name not in ("", "none")]


def _exporter(name: str) -> Any:
    if name == "otlp":
        protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
        if protocol not in _OTLP:
            raise ConfigurationError(
                f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}. Choose http/protobuf or grpc."
            )
        name = _OTLP[protocol]
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        return found.load()()
    if name in _OTLP.values():
        remedy = f"Install it with: pip install opentelemetry-exporter-{name.replace('_', '-')}"
    else:
        remedy = "Set OTEL_TRACES_EXPORTER to otlp, console or none."
    raise ConfigurationError(f"The trace exporter {name!r} is not installed. {remedy}")
