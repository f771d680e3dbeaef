import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "folder", "script"),
    [
        ("LEAFLET", "leaflet", "/static/leaflet/leaflet.js"),
        ("SWAGGER_UI", "swagger-ui", "/docs/assets/swagger-ui-bundle.js"),
    ],
)
def test_the_pinned_version_is_served_and_has_its_licence(clinic, name, folder, script):
    [version] = re.findall(rf"^{name} := (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert f'"{version}"' in clinic.client.get(script).text
    assert (ROOT / "app/web/vendor" / folder / "LICENSE").stat().st_size
