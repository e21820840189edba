import json
import re
import subprocess

import pytest

from surecall import Settings
from tests.deploy.compose import ROOT, Deployment

LOCAL_TEMPORAL = {"temporal", "temporal-schema", "temporal-namespace", "temporal-ui"}
JOBS = {"databases", "temporal-schema", "temporal-namespace", "migrate"}
HOLDERS = {
    "POSTGRES_PASSWORD": {"postgres", "databases"},
    "TEMPORAL_DATABASE_PASSWORD": {"databases", "temporal-schema", "temporal"},
    "MIGRATOR_DATABASE_PASSWORD": {"databases", "migrate"},
    "SURECALL_DATABASE_PASSWORD": {"databases", "worker", "api", "receiver"},
    "SHOP_DATABASE_PASSWORD": {"databases", "worker"},
    "SURECALL_JWT_SECRET": {"api"},
    "SURECALL_ENCRYPTION_KEYS": {"worker", "api", "receiver"},
    "SHOP_WEBHOOK_SECRET": {"gateway", "receiver"},
    "GEMINI_API_KEY": {"worker"},
}


@pytest.fixture
def deployment(tmp_path):
    deployment = Deployment(tmp_path)
    deployment.make_env()
    deployment.set(GEMINI_API_KEY="a-gemini-key")
    return deployment


@pytest.mark.parametrize("secret", sorted(HOLDERS.keys() - {"SURECALL_ENCRYPTION_KEYS"}))
def test_it_refuses_to_start_without_a_secret_and_says_how_to_get_one(deployment, secret):
    deployment.env_file.write_text(re.sub(f"(?m)^{secret}=.*", "", deployment.env_file.read_text()))
    refused = deployment.config()
    assert refused.returncode != 0
    assert re.search(f"{secret} is missing a value: (run sh deploy/make-env.sh|put a key)", refused.stderr)


def test_secrets_are_random_private_and_never_replaced(tmp_path):
    first, second = Deployment(tmp_path / "first"), Deployment(tmp_path / "second")
    second.env_file.write_text("# POSTGRES_PASSWORD=\nGEMINI_API_KEY=mine\nSHOP_DATABASE_PASSWORD=my-own")
    made, completed = first.make_env(), second.make_env()
    assert all(re.fullmatch("[0-9a-f]{64}", secret) for secret in made.values())
    assert completed.keys() == made.keys() | {"GEMINI_API_KEY"}
    assert len({*made.values(), *completed.values()}) == len(made) + len(completed)
    assert (completed["GEMINI_API_KEY"], completed["SHOP_DATABASE_PASSWORD"]) == ("mine", "my-own")
    assert first.make_env() == made
    assert {it.env_file.stat().st_mode & 0o777 for it in (first, second)} == {0o600}


def test_an_env_file_from_powershell_is_refused_and_left_whole(tmp_path, capfd):
    deployment, saved = Deployment(tmp_path), "GEMINI_API_KEY=mine\r\n".encode("utf-16")
    deployment.env_file.write_bytes(saved)
    with pytest.raises(subprocess.CalledProcessError):
        deployment.make_env()
    assert "Save it as UTF-8" in capfd.readouterr().err
    assert deployment.env_file.read_bytes() == saved


@pytest.mark.parametrize("empty", ["", "\r", '""', " ''"])
def test_an_empty_secret_is_named(tmp_path, capfd, empty):
    deployment = Deployment(tmp_path)
    deployment.env_file.write_text(f"SHOP_DATABASE_PASSWORD={empty}\n")
    with pytest.raises(subprocess.CalledProcessError):
        deployment.make_env()
    assert "SHOP_DATABASE_PASSWORD is empty" in capfd.readouterr().err


def test_each_service_gets_only_its_own_secrets(deployment):
    deployment.set(SURECALL_ENCRYPTION_KEYS="an-encryption-key")
    services = deployment.services()
    holders = {
        secret: {name for name, service in services.items() if value.strip("'") in json.dumps(service)}
        for secret, value in deployment.make_env().items()
    }
    assert holders == HOLDERS


def test_services_are_pinned_confined_and_started_in_order(deployment):
    services = deployment.services()
    for name, service in services.items():
        assert "build" in service or re.search(r":\d+\.\d+", service["image"])
        assert service["cap_drop"] == ["ALL"]
        assert service["restart"] == ("no" if name in JOBS else "unless-stopped")
        assert ("healthcheck" in service) == (name not in JOBS)
        for earlier, wait in service.get("depends_on", {}).items():
            assert (
                wait["condition"] == f"service_{'completed_successfully' if earlier in JOBS else 'healthy'}"
            )
            assert earlier in JOBS or service["networks"].keys() & services[earlier]["networks"].keys()
    # `up --wait` takes the end of a job that nothing waits for as a failure.
    assert JOBS.issubset(earlier for it in services.values() for earlier in it.get("depends_on", ()))
    ports = {name: port["host_ip"] for name, it in services.items() for port in it.get("ports", ())}
    assert ports == {"api": "127.0.0.1", "temporal-ui": "127.0.0.1"}
    assert {name for name, it in services.items() if "payments" in it["networks"]} == {
        "gateway",
        "worker",
        "receiver",
    }
    assert "container_name" not in services["worker"]
    assert len({services[name]["image"].partition(":")[2] for name in ("temporal", "temporal-schema")}) == 1
    assert re.findall(r"(?m)^USER (.*)", (ROOT / "Dockerfile").read_text()) == ["10001:10001"]


@pytest.mark.parametrize(("drain", "graces"), [("", ["1m15s", "45s"]), (120, ["4m15s", "2m15s"])])
def test_a_worker_has_time_for_two_drains_and_the_api_for_one(deployment, drain, graces):
    deployment.set(SURECALL_DRAIN_SECONDS=drain)
    services = deployment.services()
    assert [services[name]["stop_grace_period"] for name in ("worker", "api")] == graces


def test_every_setting_can_be_given_in_the_env_file(deployment):
    services = deployment.services()
    passed_on = services["worker"]["environment"].keys() | services["api"]["environment"].keys()
    missing = {f"SURECALL_{name.upper()}" for name in Settings.model_fields} - passed_on
    assert not missing, "Add these to the worker's or the API's environment in docker-compose.yml"


def test_the_worker_gets_each_variable_that_the_manual_names_for_gemini(deployment):
    named = set(re.findall(r"`((?:GOOGLE|GEMINI)_[A-Z_]+)", (ROOT / "docs/reference/gemini.md").read_text()))
    named = named - {"GOOGLE_APPLICATION_CREDENTIALS"} | {
        "GOOGLE_GENAI_USE_ENTERPRISE"
    }  # That is a host's path.
    deployment.set(**dict.fromkeys(named, "given"))
    given = deployment.services()["worker"]["environment"]
    assert {name: given.get(name) for name in named} == dict.fromkeys(named, "given")


def test_temporal_cloud_as_the_example_shows_it(deployment):
    deployment.env_file.write_text(
        re.sub("# (?=COMPOSE_FILE|TEMPORAL_)", "", deployment.env_file.read_text())
    )
    deployment.set(TEMPORAL_API_KEY="a-cloud-key")
    services = deployment.services()
    assert not LOCAL_TEMPORAL & services.keys()
    for name in ("worker", "api", "receiver"):
        given = services[name]["environment"].items()
        assert {key: value for key, value in given if key.startswith("TEMPORAL_") and value is not None} == {
            "TEMPORAL_ADDRESS": "NAMESPACE.ACCOUNT.tmprl.cloud:7233",
            "TEMPORAL_NAMESPACE": "NAMESPACE.ACCOUNT",
            "TEMPORAL_API_KEY": "a-cloud-key",
        }
        assert "migrate" in services[name]["depends_on"]
