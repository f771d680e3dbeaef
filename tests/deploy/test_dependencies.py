import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_every_dependency_has_a_lower_bound_that_its_pin_meets():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(n): v for n, _, v in (line.partition("==") for line in lines)}
    for line in chain(project["dependencies"], *project["optional-dependencies"].values()):
        if (needed := Requirement(line)).name != project["name"]:
            assert ">=" in line and pins[canonicalize_name(needed.name)] in needed.specifier, line
