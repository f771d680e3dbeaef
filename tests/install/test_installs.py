"""Each way to install, in a clean environment outside the checkout, with the shipped bundle."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from app.sample import SAMPLE_IMAGE
from tests.clinic import as_server, environment

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


class Install:
    def __init__(self, settings, folder):
        self.settings, self.folder, self.venv = settings, folder, folder / "venv"
        self.variables = environment(settings) | {"PATH": f"{self.venv}/bin:{os.environ['PATH']}"}
        self.variables.pop("PYTHONPATH", None)

    def run(self, *command, cwd=None):
        options = {"cwd": cwd or self.folder, "env": self.variables, "text": True}
        result = subprocess.run(command, capture_output=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def packages(self):
        return {
            each["name"].lower() for each in json.loads(self.run("pip", "list", "--format=json"))
        }

    def serving(self, *command):
        return as_server(self.settings, command=command, cwd=self.folder, env=self.variables)


@pytest.fixture
def install(make_settings, tmp_path):
    return Install(make_settings(models=None), tmp_path)


def screen_and_report(clinic):
    [image] = clinic.screen(SAMPLE_IMAGE.read_bytes(), eye_id="demo")["images"]
    assert image["status"] == "screened"
    assert clinic.get("/v1/eyes/demo/report.pdf").content.startswith(b"%PDF")
    assert clinic.client.get("/sign-in").is_success


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_serves_and_screens(install, source):
    install.run(sys.executable, "-m", "venv", "venv")
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        install.run("pip", "wheel", "--no-deps", ROOT)
        [package] = install.folder.glob("*.whl")
    install.run("pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", package)
    assert not install.packages() & {"torch", "ray", "boto3", "psycopg"}
    assert json.loads(install.run("retina-screen", "screen", "--json", SAMPLE_IMAGE))["findings"]
    with install.serving("retina-screen", "serve") as clinic:
        screen_and_report(clinic)
    assert str(install.venv) in install.run("env", "COLUMNS=400", "retina-screen", "doctor")


def test_the_images_own_commands_install_start_and_swap_the_runtime(install, tmp_path):
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (copy := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy)
    build, build_gpu, _ = (run.replace("/venv", str(install.venv)) for run in instructions("RUN"))
    install.run("sh", "-c", build.replace("python", sys.executable, 1), cwd=tmp_path / "source")
    assert install.packages() >= {"boto3", "psycopg"}
    [entrypoint], [arguments] = instructions("ENTRYPOINT"), instructions("CMD")
    # The last --host wins, and keeps the test on loopback.
    start = *json.loads(entrypoint), *json.loads(arguments), "--host", "127.0.0.1"
    with install.serving(*start) as clinic:
        health = instructions("HEALTHCHECK")[0].partition("CMD")[2]
        install.run(*json.loads(health.replace("8000", str(clinic.client.base_url.port))))
        screen_and_report(clinic)

    # NVIDIA's libraries are gigabytes, and of no use without a GPU.
    install.run("sh", "-c", f"{build_gpu} --own-cuda", cwd=tmp_path / "source")
    assert {name for name in install.packages() if "onnxruntime" in name} == {"onnxruntime-gpu"}
    assert "onnxruntime-gpu" in install.run("env", "RETINA_DEVICE=cpu", "retina-screen", "doctor")
