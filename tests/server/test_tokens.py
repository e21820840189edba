"""Which tokens make a principal, with a secret and with a provider's keys."""

import asyncio
import base64
import json
import time
from datetime import timedelta

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from fastapi import FastAPI, Response

from surecall import Principal
from surecall.api.errors import ConfigurationError
from surecall.server import api_router, create_app, jwks
from surecall.server.problems import Problem
from surecall.server.tokens import Verifier, sign
from surecall.settings import Settings
from tests.helpers.http_api import SECRET, hosting, problem
from tests.helpers.waiting import until

TRUST = {"jwt_audience": "surecall", "jwt_issuer": "https://id.example/"}
GROUPS = [f"{number:036}" for number in range(200)]
RSA, EC = rsa.generate_private_key(65_537, 2_048), ec.generate_private_key(ec.SECP256R1())
EDWARDS = ed25519.Ed25519PrivateKey.generate()
PEM = RSA.public_key().public_bytes(
    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
)


def signed(key=SECRET, algorithm="HS256", kid=None, **changes):
    claims = {"sub": "u1", "tenant": "acme", "aud": "surecall", "iss": "https://id.example/"}
    claims |= {"exp": time.time() + 3_600} | changes
    payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
    return jwt.api_jws.encode(payload, key, algorithm, {"kid": kid} if kid else None)


def with_header(header):
    return f"{base64.urlsafe_b64encode(header.encode()).decode().rstrip('=')}.{signed().partition('.')[2]}"


async def principal_of(token, **settings):
    return (await Verifier(Settings(jwt_secret=SECRET, **TRUST | settings)).verify(token))[0]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({}, "does not start without authentication"),
        ({"jwt_secret": "é" * 15}, "32 bytes or more"),
        ({"jwt_secret": f"{SECRET}\r"}, "white space"),
        ({"jwt_secret": PEM.decode().strip()}, "public or private key"),
        ({"jwt_secret": SECRET, "jwks_url": "https://id.example/keys"}, "Keep one"),
        ({"jwks_url": "https://id.example/keys", "jwt_issuer": "i"}, "SURECALL_JWT_AUDIENCE"),
        ({"jwks_url": "https://id.example/keys", "jwt_clients": "c"}, "SURECALL_JWT_ISSUER"),
        ({"jwks_url": "http://id.example/keys", **TRUST}, "https://"),
        ({"jwks_url": "id.example/keys", **TRUST}, "https://"),
    ],
)
def test_it_does_not_start_without_sound_authentication(settings, remedy):
    for make in (create_app, api_router):
        with pytest.raises(ConfigurationError, match=remedy):
            make("support", settings=Settings(**settings))


REFUSED = {
    "lacks the claim 'exp'": [signed(exp=None)],
    "lacks the claim 'sub'": [signed(sub=None)],
    "lacks the claim 'tenant'": [signed(tenant=None)],
    "lacks the claim 'aud'": [signed(aud=None)],
    "another audience": [signed(aud="billing")],
    "another issuer": [signed(iss="https://id.example")],
    "not valid yet": [signed(nbf=time.time() + 86_400)],
    "has expired": [signed(exp=time.time() - 1), signed(exp=0)],
    "do not make a principal": [
        *(signed(sub=it) for it in ("", "a\0", "\ud800", True, ["u1"])),
        signed(tenant=["acme", "t2"]),
        *(signed(roles=it) for it in ({"operator": False}, [["operator"]], 1)),
    ],
    "may have 16,384 characters": [signed(more="x" * 16_384)],
    "not a JWT with a signature": [
        *(signed(SECRET[::-1]), signed(None, "none"), signed(RSA, "RS256"), "a.b.c", "é"),
        *(signed(exp=it) for it in ("soon", float("inf"), float("nan"), [1])),
        *map(with_header, ('{"alg": ["HS256"]}', "[]", "[" * 5_000, '{"alg": "HS256", "kid": {}}')),
    ],
}


@pytest.mark.parametrize("cause", REFUSED)
async def test_a_refused_token_is_told_why(cause):
    for token in REFUSED[cause]:
        with pytest.raises(Problem, match=cause) as refused:
            await principal_of(token)
        assert refused.value.body.status == 401


@pytest.mark.parametrize(
    ("claims", "settings", "expected"),
    [
        ({"sub": 7, "iat": time.time() + 30, "exp": 10**400, "aud": ["a", "surecall"]}, {}, {"user": "7"}),
        ({"jti": 7}, {}, {}),
        ({"tenant": ["t2"]}, {}, {"tenant": "t2"}),
        ({"roles": "Night operator"}, {}, {"roles": ["Night operator"]}),
        ({"roles": GROUPS}, {}, {"roles": GROUPS}),
        ({"scope": "read operator"}, {"jwt_roles_claim": "scope"}, {"roles": ["read", "operator"]}),
        ({"realm": {"roles": ["a"]}}, {"jwt_roles_claim": "realm.roles"}, {"roles": ["a"]}),
        (
            {"https://shop.example/org": "t2"},
            {"jwt_tenant_claim": "https://shop.example/org"},
            {"tenant": "t2"},
        ),
        ({"oid": "u3"}, {"jwt_user_claim": "oid", "jwt_tenant": "only"}, {"user": "u3", "tenant": "only"}),
        (
            {"plan": "pro", "verified": True, "amr": ["pwd", "mfa"], "other": "x"},
            {"jwt_attribute_claims": "plan, verified,amr,absent"},
            {"attributes": {"plan": "pro", "verified": "true", "amr": '["pwd", "mfa"]'}},
        ),
    ],
)
async def test_claims_as_providers_write_them(claims, settings, expected):
    principal = Principal(**{"tenant": "acme", "user": "u1"} | expected)
    assert await principal_of(signed(**claims), **settings) == principal
    own = sign(Settings(jwt_secret=SECRET, **TRUST | settings), principal, timedelta(minutes=5))
    assert await principal_of(own, **settings) == principal


CLIENTS = {"jwt_clients": "7app, https://shop.example", "jwt_audience": None}
COGNITO = {"aud": None, "client_id": "7app", "token_use": "access"}
CLERK = {"aud": None, "azp": "https://shop.example"}


@pytest.mark.parametrize(
    ("claims", "settings", "cause"),
    [
        (COGNITO, CLIENTS, None),
        (CLERK, CLIENTS, None),
        (CLERK | {"aud": []}, CLIENTS, None),
        (COGNITO, CLIENTS | TRUST, None),
        ({}, CLIENTS | TRUST, None),
        (COGNITO, {}, "lacks the claim 'aud'"),
        ({"aud": None}, CLIENTS, "lacks the claims"),
        (COGNITO | {"client_id": "7"}, CLIENTS, "another client"),
        (COGNITO | {"client_id": ["7app"]}, CLIENTS, "another client"),
        (COGNITO | {"azp": "other"}, CLIENTS, "another client"),
        (CLERK | {"azp": "https://blog.shop.example"}, CLIENTS, "another client"),
        (COGNITO | {"iss": "https://id.example/other-pool"}, CLIENTS, "another issuer"),
        ({"aud": "7app", "token_use": "id"}, CLIENTS, "another audience"),
        (CLERK | {"aud": "billing"}, CLIENTS, "another audience"),
        (CLERK | {"aud": "billing"}, CLIENTS | TRUST, "another audience"),
    ],
)
async def test_a_token_with_no_audience_counts_only_from_a_listed_client(claims, settings, cause):
    if cause:
        with pytest.raises(Problem, match=cause):
            await principal_of(signed(**claims), **settings)
        return
    principal = await principal_of(signed(**claims), **settings)
    own = sign(Settings(jwt_secret=SECRET, **TRUST | settings), principal, timedelta(minutes=5))
    assert await principal_of(own, **settings) == principal == Principal(tenant="acme", user="u1")


def described(key, algorithm, kid, **more):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": kid} | more


class Provider:
    def __init__(self):
        self.keys, self.fetches, self.status, self.now = [described(EC, "ES256", "k1")], 0, 200, 0.0
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def answer(self):
        self.fetches += 1
        await self.may_answer.wait()
        return Response(json.dumps({"keys": self.keys}), self.status)


@pytest.fixture
async def provider():
    provider, app = Provider(), FastAPI()
    app.get("/keys")(provider.answer)
    async with hosting(app) as served:
        provider.url = f"{served.url}/keys"
        yield provider


async def test_a_providers_tokens_count_only_under_its_own_signing_keys(provider):
    weak = rsa.generate_private_key(65_537, 1_024)
    provider.keys += [
        described(RSA, "RS256", "any-rsa"),
        described(RSA, "RS256", "pinned", alg="RS256"),
        described(RSA, "RS256", "encrypts", use="enc"),
        described(EDWARDS, "EdDSA", "edwards"),
        described(weak, "RS256", "weak"),
        {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(SECRET.encode()).decode()},
        described(RSA, "RS256", "damaged", e="AA"),
        {"kty": "future", "kid": "strange"},
    ]
    with pytest.warns(jwt.warnings.InsecureKeyLengthWarning):
        weakly_signed = signed(weak, "RS256", "weak")
    good = [(EC, "ES256", "k1"), (EC, "ES256"), (RSA, "PS256", "any-rsa"), (EDWARDS, "EdDSA", "edwards")]
    bad = [
        (RSA, "PS256", "pinned"),
        (RSA, "RS256", "encrypts"),
        (RSA, "RS256", "k1"),
        (SECRET, "HS256", "shared"),
    ]
    bad += [(None, "none", "k1"), (ec.generate_private_key(ec.SECP256R1()), "ES256", "k1")]
    odd = [weakly_signed, signed(EC, "ES256", "k1", aud="billing"), with_header('{"alg": ["ES256"]}')]
    async with hosting(create_app("support", settings=Settings(jwks_url=provider.url, **TRUST))) as api:

        async def me(token):
            return await api.http.get("/v1/me", headers={"Authorization": f"bearer {token}"})

        for how in good:
            assert (await me(signed(*how))).json()["user"] == "u1"
        for token in [*(signed(*how) for how in bad), *odd]:
            assert problem(await me(token)) == (401, "invalid_token")


async def test_a_providers_access_tokens_need_no_audience(provider):
    settings = Settings(jwks_url=provider.url, jwt_roles_claim="cognito:groups", **TRUST | CLIENTS)
    async with hosting(create_app("support", settings=settings)) as api:

        async def me(key, **claims):
            token = signed(key, "ES256", "k1", **claims)
            return await api.http.get("/v1/me", headers={"Authorization": f"Bearer {token}"})

        assert (await me(EC, **COGNITO, **{"cognito:groups": ["operator"]})).json()["operator"]
        assert (await me(EC, **CLERK)).json()["user"] == "u1"
        assert problem(await me(ec.generate_private_key(ec.SECP256R1()), **CLERK)) == (401, "invalid_token")


async def test_keys_rotate_and_unknown_ids_cause_no_storm(provider):
    keys = jwks.KeySet(provider.url, lambda: provider.now)
    assert all(await asyncio.gather(*(keys.keys("k1", "ES256") for _ in range(50))))
    provider.keys = [described(EC, "ES256", "k2")]
    assert (await keys.keys("k2", "ES256"), provider.fetches) == ([], 1)
    provider.now += jwks.PAUSE_SECONDS
    found = await asyncio.gather(*(keys.keys(f"k{number}", "ES256") for number in range(2, 500)))
    assert (list(map(len, found)), provider.fetches) == ([1] + [0] * 497, 2)
    assert await keys.keys("k1", "ES256") == []


async def test_a_slow_provider_delays_nobody_and_a_withdrawn_key_stops_counting(provider):
    keys = jwks.KeySet(provider.url, lambda: provider.now)
    await keys.keys("k1", "ES256")
    provider.keys, provider.now = [described(EC, "ES256", "k2")], jwks.FRESH_SECONDS + 1
    provider.may_answer.clear()
    assert await keys.keys("k1", "ES256")
    await until(lambda: provider.fetches == 2)
    assert await keys.keys("k1", "ES256")
    provider.may_answer.set()
    assert await keys.keys("k2", "ES256")
    assert await keys.keys("k1", "ES256") == []


@pytest.mark.parametrize("fault", [{"status": 500}, {"status": 302}, {"keys": []}, {"keys": "x" * 2**20}])
async def test_known_keys_outlast_an_outage_of_an_hour(provider, fault):
    keys, healthy = jwks.KeySet(provider.url, lambda: provider.now), {"status": 200, "keys": provider.keys}
    await keys.keys("k1", "ES256")
    vars(provider).update(fault, now=jwks.USABLE_SECONDS)
    assert await keys.keys("k2", "ES256") == []
    assert await keys.keys("k1", "ES256")
    provider.now += 1
    with pytest.raises(Problem) as refused:
        await keys.keys("k1", "ES256")
    assert (refused.value.body.status, provider.fetches) == (503, 2)
    vars(provider).update(healthy, now=provider.now + jwks.PAUSE_SECONDS)
    assert await keys.keys("k1", "ES256")
