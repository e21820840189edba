"""Temporal's codec protocol over HTTP, through which its UI and CLI read encrypted history."""

import hmac
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread
from typing import Annotated, Literal

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from google.protobuf import json_format, message
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from temporalio.api.common.v1 import Payloads

from surecall.api.errors import ConfigurationError
from surecall.client.codec import EncryptionCodec
from surecall.keyring import Keyring
from surecall.server.sockets import listen, url_of

# Twice what one of Temporal's gRPC messages can hold, which leaves room for base64.
MAX_BODY_BYTES = 8 * 2**20

Direction = Literal["encode", "decode"]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def codec_app(keyring: Keyring, token: str, origins: Sequence[str] = ()) -> FastAPI:
    """Callers send `token` as a bearer token or, where they cannot set a header, as the path's first part."""
    codec = EncryptionCodec(keyring)
    app = FastAPI(openapi_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["POST"],
        allow_headers=["Authorization", "Authorization-Extras", "X-Namespace"],
    )

    @app.post("/{direction}")
    @app.post("/{secret}/{direction}")
    async def convert(direction: Direction, request: Request, bearer: Bearer) -> Response:
        sent = request.path_params.get("secret", bearer.credentials if bearer else "")
        if not hmac.compare_digest(sent.encode(), token.encode()):
            raise HTTPException(401, "Send the codec's token.", {"WWW-Authenticate": "Bearer"})
        try:
            given = json_format.Parse(await request.body(), Payloads(), ignore_unknown_fields=True).payloads
            converted = await (codec.encode(given) if direction == "encode" else codec.decode(given))
        except (json_format.ParseError, message.DecodeError, UnicodeError):
            raise HTTPException(400, 'Send {"payloads": [...]} in Temporal\'s JSON form.') from None
        except ConfigurationError as error:
            raise HTTPException(422, str(error)) from None
        return Response(
            json_format.MessageToJson(
                Payloads(payloads=converted), indent=None, always_print_fields_with_no_presence=True
            ),
            media_type="application/json",
            headers={"Cache-Control": "no-store"},
        )

    return app


@contextmanager
def listening(app: FastAPI, host: str, port: int = 0) -> Iterator[str]:
    """Serve on a thread while the block runs. Yields the URL."""
    listener = listen(host, port)
    # An access log would show the token wherever it is part of the path.
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=[[listener]], name="surecall-codec", daemon=True)
    url = url_of(listener)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
