import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_windows_has_a_wheel_for_every_dependency(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", tmp_path]
    command += ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
    command += ["-c", ROOT / "constraints.txt", *project["dependencies"]]
    subprocess.run([*command, *extras["postgres"], *extras["s3"]], check=True)
    assert any(tmp_path.glob("onnxruntime-*win_amd64.whl"))
