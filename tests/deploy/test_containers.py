import json
import ssl
import subprocess
from pathlib import Path

import httpx2
import kubernetes_validate
import pytest
import yaml

from tests.clinic import as_server, free_port
from tests.pictures import photograph
from tests.programs import program
from tests.servers import running, wait_for

ROOT = Path(__file__).parents[2]
CHOSEN = {"RETINA_TIME_ZONE": "UTC", "POSTGRES_PASSWORD": "p@ss/word", "GRAFANA_PASSWORD": "g"}


def compose_config(variables):
    command = [program("docker-compose", "docker-compose", "conda-forge"), "--env-file=/dev/null"]
    command += ["--profile=tls", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist():
    services = json.loads(compose_config(CHOSEN).stdout)["services"].values()
    assert {port["host_ip"] for s in services for port in s.get("ports", ())} == {"127.0.0.1"}
    mounts = [v["source"] for s in services for v in s["volumes"] if v["type"] == "bind"]
    assert mounts and all(Path(mount).exists() for mount in mounts)


@pytest.mark.parametrize("name", CHOSEN)
def test_compose_has_no_default_for(name):
    result = compose_config(CHOSEN | {name: ""})
    assert result.returncode and name in result.stderr


def test_the_kubernetes_manifest_fits_the_schemas():
    resources = yaml.safe_load_all((ROOT / "deploy/kubernetes.yml").read_text())
    versions = [kubernetes_validate.validate(each, "1.34", strict=True) for each in resources]
    assert len(versions) == 2


@pytest.mark.parametrize("name", ["RETINA_TIME_ZONE", "RETINA_DATABASE_URL", "RETINA_S3_BUCKET"])
def test_no_pod_starts_without(name):
    deployment = next(yaml.safe_load_all((ROOT / "deploy/kubernetes.yml").read_text()))
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    required = {"secretKeyRef": {"name": "retina-screen", "key": name}}
    assert {"name": name, "valueFrom": required} in container["env"]


@pytest.mark.server
def test_the_proxy_adds_tls_and_logs_no_eye(make_settings, tmp_path):
    port, log = free_port(), tmp_path / "caddy.log"
    command = [program("caddy", "caddy"), "run", f"--config={ROOT}/deploy/Caddyfile"]
    authority = tmp_path / "caddy/pki/authorities/local/root.crt"

    def connect():
        trust, address = ssl.create_default_context(cafile=authority), f"https://127.0.0.1:{port}"
        client = httpx2.Client(base_url=address, verify=trust, trust_env=False, timeout=60)
        return client.get("/readyz").is_success and client

    with as_server(make_settings()) as clinic:
        variables = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(tmp_path)) | {
            **{"TLS_NAME": f"127.0.0.1:{port}", "TLS_CERTIFICATE": "internal"},
            **{"TLS_BIND": "127.0.0.1", "UPSTREAM": f"127.0.0.1:{clinic.client.base_url.port}"},
        }
        with running([*command, "--adapter=caddyfile"], log, env=variables) as caddy:
            clinic.client = wait_for(caddy, log, connect, OSError, httpx2.TransportError)
            clinic.screen(photograph(), eye_id="secret")
            signed_in = clinic.client.post("/sign-in", json={"key": clinic.key("clinician")})
            assert "Secure" in signed_in.headers["set-cookie"]
            clinic.process.kill()
            clinic.process.wait()
            assert clinic.get("/v1/eyes/secret/report").status_code == 502
    assert '"status":502' in log.read_text() and "secret" not in log.read_text()
