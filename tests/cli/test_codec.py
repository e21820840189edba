import base64
import secrets

import httpx2
import pytest

from surecall.devserver.processes import free_port
from surecall.keyring import Keyring
from surecall.server.codec import MAX_BODY_BYTES, codec_app, listening
from tests.helpers.commands import Running, run_command

KEYS, TOKEN, UI = Keyring.generate(), secrets.token_hex(16), "http://localhost:8233"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PLAIN = {"payloads": [{"metadata": {"encoding": "anNvbi9wbGFpbg=="}, "data": "IlJlZnVuZCI="}]}


@pytest.fixture(scope="module")
def http():
    with (
        listening(codec_app(Keyring.parse(KEYS), TOKEN, [UI]), "127.0.0.1") as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield client


def test_either_form_of_the_token_encodes_and_decodes(http):
    sealed = http.post("/encode", json=PLAIN, headers=BEARER).json()
    assert b"Refund" not in base64.b64decode(sealed["payloads"][0]["data"])
    [opened] = http.post(f"/{TOKEN}/decode", json=sealed).json()["payloads"]
    assert opened.items() >= PLAIN["payloads"][0].items()


@pytest.mark.parametrize(
    ("path", "header"),
    [("/decode", ""), ("/encode", "Bearer wrong"), ("/decode", f"Basic {TOKEN}"), ("/é/decode", "")],
    ids=["none", "wrong", "other scheme", "wrong path"],
)
def test_a_caller_without_the_token_is_refused(http, path, header):
    assert http.post(path, json=PLAIN, headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize("body", [b"", b"\xff", b"7", b'{"payloads": 1}', b'{"payloads": [{"data": 1}]}'])
def test_a_malformed_body_is_a_bad_request(http, body):
    assert http.post("/decode", content=body, headers=BEARER).status_code == 400


@pytest.mark.parametrize("sent", [b"".join, iter], ids=["with its length", "in chunks"])
def test_an_oversized_body_is_refused(http, sent):
    assert (
        http.post("/decode", content=sent([b" " * MAX_BODY_BYTES, b" "]), headers=BEARER).status_code == 413
    )


def test_only_the_ui_origin_is_allowed(http):
    for origin, allowed in [(UI, UI), ("http://localhost:8234", None)]:
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-namespace"}
        answer = http.options("/decode", headers={"Origin": origin} | asking)
        assert answer.headers.get("access-control-allow-origin") == allowed


def test_the_command_serves_and_names_a_key_that_it_lacks(http, tmp_path):
    port, settings = free_port(), {"SURECALL_CODEC_TOKEN": TOKEN}
    sealed = http.post("/encode", json=PLAIN, headers=BEARER).json()
    settings["SURECALL_ENCRYPTION_KEYS"] = Keyring.generate()
    with Running("codec", "--port", port, "--ui-origin", f"{UI}/", cwd=tmp_path, env=settings) as codec:
        codec.expect(f"http://127.0.0.1:{port}")
        answer = http.post(f"http://127.0.0.1:{port}/{TOKEN}/decode", json=sealed, headers={"Origin": UI})
        assert codec.stop(grace=120) == 0
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (422, UI)
    assert KEYS.partition(":")[0] in answer.text
    assert TOKEN not in codec.output


@pytest.mark.parametrize("missing", ["SURECALL_ENCRYPTION_KEYS", "SURECALL_CODEC_TOKEN"])
def test_the_command_refuses_to_start_without_keys_or_a_token(missing):
    result = run_command(
        "codec", env={"SURECALL_ENCRYPTION_KEYS": KEYS, "SURECALL_CODEC_TOKEN": TOKEN, missing: ""}
    )
    assert (result.returncode, missing in result.stderr) == (1, True)
