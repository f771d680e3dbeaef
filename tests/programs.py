"""Programs from Debian and conda-forge that tests drive."""

import os
import shutil

import pytest


def program(name, package, source="Debian"):
    """The program's path. Without it a test skips, or fails in CI."""
    if path := shutil.which(name):
        return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    stop(f"{name} is missing: install {source}'s {package}")
