import json
import math
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.bundles import tiny_bundle
from tests.clinic import as_server, eventually, free_port
from tests.dicoms import optos
from tests.pacs import Archive
from tests.pictures import DISEASES, photograph, picture
from tests.programs import program
from tests.record_systems import Listener
from tests.servers import running, wait_for

HERE = Path(__file__).parent
DEPLOY = HERE.parents[1] / "deploy"
RULES = [
    rule
    for group in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    for rule in group["rules"]
]


def test_every_alert_fires_in_its_test_and_has_a_runbook_entry():
    files = sorted(HERE.glob("*_alerts.yml"))
    subprocess.run([program("promtool", "prometheus"), "test", "rules", *files], check=True)
    cases = [case for file in files for case in yaml.safe_load(file.read_text())["tests"]]
    fired = {c["alertname"] for case in cases for c in case["alert_rule_test"] if "exp_alerts" in c}
    runbook = re.findall(r"^\| `(Retina\w+)`", (DEPLOY / "../docs/monitoring.md").read_text(), re.M)
    assert {rule["alert"] for rule in RULES} == fired == set(runbook)


@pytest.mark.server
def test_prometheus_has_data_for_every_panel_and_alert(make_settings, tmp_path):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/retina-screen.json").read_text())
    empty = {target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())}
    empty |= {name for rule in RULES for name in re.findall(r"retina_\w+", rule["expr"])}
    models = tiny_bundle(tmp_path / "models", reference=dict.fromkeys(DISEASES, 0.2))
    port, seeds, log = free_port(), count(), tmp_path / "prometheus.log"

    def ask(query):
        query = query.replace("$__rate_interval", "5m").replace("$window", "1d")
        answer = prometheus.get("/api/v1/query", params={"query": query}).raise_for_status()
        return [float(series["value"][1]) for series in answer.json()["data"]["result"]]

    def work_and_look():
        n = next(seeds)
        sick = optos(picture(n, glaucoma=1), PatientID=f"P{n}")
        clinic.screen(sick, sick, optos(picture(n), PatientID=f"P{n}"), b"")
        clinic.screen(photograph(n, poor=True), eye_id="poor")
        clinic.get("/v1/eyes/nobody/report")
        empty.difference_update([query for query in empty if any(map(math.isfinite, ask(query)))])
        return not empty or n > 100

    with Archive().running() as pacs, (listener := Listener()).running():
        settings = make_settings(
            models=models,
            pacs={"default": pacs.address},
            pacs_quiet_seconds=0,
            hl7={"default": listener.address},
        )
        with (
            as_server(settings) as clinic,
            running(prometheus_for(clinic, port, tmp_path), log) as process,
            httpx2.Client(
                base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
            ) as prometheus,
        ):
            wait_for(process, log, lambda: ask("up") == [1], httpx2.HTTPError)
            eventually(work_and_look, 300)
            assert not empty
            [drift] = [p for p in dashboard["panels"] if p["title"] == "Score drift"]
            assert min(ask(drift["targets"][0]["expr"])) == pytest.approx(0.1 - 0.2, abs=0.02)


def prometheus_for(clinic, port, tmp_path):
    """The command that runs the shipped configuration against this server."""
    folder = shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus")
    (key := folder / "key").write_text(clinic.key("metrics"))
    config = (folder / "prometheus.yml").read_text().replace("15s", "1s")
    config = config.replace("retina-screen:8000", f"127.0.0.1:{clinic.client.base_url.port}")
    (folder / "prometheus.yml").write_text(config.replace("/run/secrets/metrics-key", str(key)))
    return [
        *(program("prometheus", "prometheus"), f"--config.file={folder}/prometheus.yml"),
        *(f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{port}"),
    ]
