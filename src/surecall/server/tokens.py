"""From a signed JWT to the principal, and back."""

import json
import time
from datetime import timedelta
from typing import Any

import jwt
from pydantic import ValidationError

from surecall.api.errors import ConfigurationError
from surecall.api.messages import Principal
from surecall.base_models import Json, JsonObject, describe
from surecall.server import jwks
from surecall.server.problems import Problem
from surecall.settings import Settings

MIN_SECRET_BYTES = 32
_HMAC = "HS256"
_MAX_TOKEN_CHARACTERS = 16_384
# The issuer's clock may be ahead of ours. This never lengthens a token's life.
_SKEW_SECONDS = 60
_NEVER = 2**40
_CLIENT_CLAIMS = ("client_id", "azp")
_HOW = "Set SURECALL_JWT_SECRET to what `openssl rand -hex 32` prints"
_CAUSES: dict[type[jwt.PyJWTError], str] = {
    jwt.InvalidAudienceError: "The token is meant for another audience.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
    jwt.ImmatureSignatureError: "The token is not valid yet.",
}
_UNVERIFIED = "The token is not a JWT with a signature that this service accepts."


def unauthenticated(detail: str) -> Problem:
    return Problem(401, "unauthenticated", detail, {"WWW-Authenticate": "Bearer"})


def expired() -> Problem:
    return _refused("The token has expired. Get a new one.", "token_expired")


def _refused(detail: str, code: str = "invalid_token") -> Problem:
    return Problem(401, code, detail, {"WWW-Authenticate": 'Bearer error="invalid_token"'})


class Verifier:
    def __init__(self, settings: Settings) -> None:
        if not (settings.jwt_secret or settings.jwks_url):
            raise ConfigurationError(
                f"The API does not start without authentication. {_HOW}, or SURECALL_JWKS_URL to your "
                "identity provider's keys. In Python you can pass a dependency of your own as `principal`."
            )
        if settings.jwt_secret and settings.jwks_url:
            raise ConfigurationError("SURECALL_JWT_SECRET and SURECALL_JWKS_URL are both set. Keep one.")
        if settings.jwks_url and not (
            settings.jwt_issuer and (settings.jwt_audience or settings.jwt_clients)
        ):
            raise ConfigurationError(
                "A provider signs tokens for other applications with the same keys. Beside "
                "SURECALL_JWKS_URL, set SURECALL_JWT_ISSUER and SURECALL_JWT_AUDIENCE. Where tokens have "
                "no `aud`, as Cognito's and Clerk's, set SURECALL_JWT_CLIENTS in place of the audience."
            )
        self._settings = settings
        self._keys = jwks.KeySet(settings.jwks_url) if settings.jwks_url else _secret(settings)
        self._algorithms = jwks.ALGORITHMS if settings.jwks_url else (_HMAC,)

    async def verify(self, token: str) -> tuple[Principal, float]:
        """Who is calling, and until what Unix time."""
        if len(token) > _MAX_TOKEN_CHARACTERS:
            raise _refused(f"A token may have {_MAX_TOKEN_CHARACTERS:,} characters.")
        try:
            claims = await self._claims(token)
        except jwt.ExpiredSignatureError:
            raise expired() from None
        except jwt.MissingRequiredClaimError as error:
            raise _refused(f"The token lacks the claim {error.claim!r}.") from None
        except jwt.PyJWTError as error:
            raise _refused(_CAUSES.get(type(error), _UNVERIFIED)) from None
        if (expires := min(int(claims["exp"]), _NEVER)) <= time.time():
            raise expired()
        return _principal(claims, self._settings), expires

    async def _claims(self, token: str) -> JsonObject:
        if isinstance(self._keys, str):
            return self._decode(token, self._keys)
        header = jwt.get_unverified_header(token)
        if header.get("alg") in self._algorithms:
            for key in await self._keys.keys(header.get("kid"), header["alg"]):
                try:
                    return self._decode(token, key)
                except jwt.InvalidSignatureError:
                    continue
        raise jwt.InvalidSignatureError

    def _decode(self, token: str, key: str | jwt.PyJWK) -> JsonObject:
        clients = self._settings.jwt_clients
        # A token with an audience is judged by that: our own client also gets tokens for other services.
        is_by_client = clients and not jwt.decode(token, options={"verify_signature": False}).get("aud")
        claims = jwt.decode(
            token,
            key,
            self._algorithms,
            # Many backends put a row's number in `sub` or `jti`, and `Principal` takes one.
            options={"require": ["exp"], "verify_sub": False, "verify_jti": False},
            audience=None if is_by_client else self._settings.jwt_audience,
            issuer=self._settings.jwt_issuer,
            leeway=_SKEW_SECONDS,
        )
        if is_by_client:
            named = [claims[name] for name in _CLIENT_CLAIMS if name in claims]
            if not named:
                raise _refused("The token lacks the claims 'aud', 'client_id' and 'azp', and needs one.")
            if not all(client in clients for client in named):
                raise _refused("The token was issued to another client.")
        return claims


def sign(settings: Settings, principal: Principal, lifetime: timedelta) -> str:
    """A token that a server with the same settings takes for `principal`."""
    if settings.jwt_tenant not in (None, principal.tenant):
        raise ConfigurationError(f"SURECALL_JWT_TENANT makes {settings.jwt_tenant!r} the only tenant.")
    claims: dict[str, Any] = {
        **principal.attributes,
        settings.jwt_user_claim: principal.user,
        settings.jwt_tenant_claim: principal.tenant,
        settings.jwt_roles_claim: principal.roles,
        "aud": settings.jwt_audience,
        "client_id": next(iter(settings.jwt_clients), None),
        "iss": settings.jwt_issuer,
        "exp": int(time.time() + lifetime.total_seconds()),
    }
    return jwt.encode({name: value for name, value in claims.items() if value}, _secret(settings), _HMAC)


def _secret(settings: Settings) -> str:
    secret = settings.jwt_secret.get_secret_value() if settings.jwt_secret else ""
    if secret != secret.strip():
        raise ConfigurationError("SURECALL_JWT_SECRET begins or ends with white space. Remove that.")
    if len(secret.encode()) < MIN_SECRET_BYTES:
        raise ConfigurationError(f"Tokens need a secret of {MIN_SECRET_BYTES} bytes or more. {_HOW}.")
    try:
        jwt.get_algorithm_by_name(_HMAC).prepare_key(secret)
    except jwt.InvalidKeyError:
        raise ConfigurationError(
            f"SURECALL_JWT_SECRET holds a public or private key. {_HOW}, or use SURECALL_JWKS_URL."
        ) from None
    return secret


def _principal(claims: JsonObject, settings: Settings) -> Principal:
    def required(name: str) -> Json:
        if (value := _claim(claims, name)) is None:
            raise _refused(f"The token lacks the claim {name!r}.")
        return value

    roles = _claim(claims, settings.jwt_roles_claim) or ()
    if isinstance(roles, str):
        # Only scopes are separated by spaces. A lone role may well be "Night operator".
        roles = roles.split() if settings.jwt_roles_claim in ("scope", "scp") else (roles,)
    tenant = settings.jwt_tenant or required(settings.jwt_tenant_claim)
    if isinstance(tenant, list) and len(tenant) == 1:  # As Keycloak writes `organization`.
        tenant = tenant[0]
    attributes = {name: _claim(claims, name) for name in settings.jwt_attribute_claims}
    try:
        return Principal(
            tenant=tenant,
            user=required(settings.jwt_user_claim),
            roles=roles,
            attributes={name: _as_text(value) for name, value in attributes.items() if value is not None},
        )
    except ValidationError as error:
        raise _refused(f"The token's claims do not make a principal: {describe(error)}.") from None


def _claim(claims: JsonObject, name: str) -> Json:
    """A name may be a URL, dots and all, or a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    value: Json = claims
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
