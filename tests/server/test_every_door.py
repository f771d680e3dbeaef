"""Each file gives the same result, whichever door it comes through."""

import json
import subprocess
from contextlib import closing

import pytest
from PIL import Image
from pydicom import Dataset

from app.client import Client
from app.pipeline.examiner import Examiner
from app.pipeline.submission import Upload
from app.watch.ledger import Ledger
from app.watch.names import NamePattern
from app.watch.watcher import Sent, Watcher
from tests.clinic import COMMAND, as_server, environment
from tests.forms import bad_dicoms, bad_exports, dicoms, exports
from tests.pacs import c_store, listener_settings, stow
from tests.pictures import DISEASES, picture

pytestmark = pytest.mark.server

EXPECTED = dict(zip(DISEASES, (0.1, 0.5, 0.9), strict=True))
"""Mirroring the picture would swap the first and the last."""


@pytest.fixture(scope="module")
def files():
    """Each file by a misleading name, and the code of its refusal if it has one."""
    image = picture(**EXPECTED)
    good = {name: (content, None) for name, content in (exports(image) | dicoms(image)).items()}
    return {f"{name}.jpg": file for name, file in (bad_exports() | bad_dicoms() | good).items()}


def assert_right(images):
    assert images
    for image in images:
        found = {name: finding["probability"] for name, finding in image["findings"].items()}
        assert found == pytest.approx(EXPECTED, abs=0.05), image["file"]


def assert_each_right(images, files):
    codes = {
        image["file"].rpartition("/")[2]: (image["error"] or {}).get("code") for image in images
    }
    assert codes == {name: code for name, (_, code) in files.items()}
    assert_right([image for image in images if not image["error"]])


def test_every_form_at_every_door(make_settings, files, tmp_path):
    listener, folder = (
        listener_settings(OPTOS="c-store"),
        tmp_path / "exports" / "P17" / "L 20260325",
    )
    settings = make_settings(**listener, max_images=64)
    instances = [file for name, file in files.items() if name.startswith("dicom")]
    folder.mkdir(parents=True)
    for name, (content, _) in files.items():
        (folder / name).write_bytes(content)

    command = [COMMAND, "screen", "--json", folder]
    lines = subprocess.check_output(command, env=environment(settings)).splitlines()
    assert_each_right([json.loads(line) for line in lines], files)

    with as_server(settings) as clinic:
        named = [(name, content) for name, (content, _) in files.items()]
        eye = {"patient_id": "P17", "laterality": "L", "captured_at": "2026-03-25"}
        assert_each_right(clinic.screen(*named, **eye)["images"], files)

        answer = Dataset.from_json(stow(clinic, *(c for c, _ in instances), site="stow").json())
        refusals = [item.TextValue.partition(":")[0] for item in answer.FailedSOPSequence]
        assert refusals == [code for _, code in instances if code]

        for content, code in instances:
            status = c_store(listener["dicom_port"], content)
            assert (status.get("ErrorComment", "").partition(":")[0] or None) == code

        with (
            Client(str(clinic.client.base_url), clinic.key("station", "watch")) as client,
            closing(Ledger(tmp_path / "ledger")) as ledger,
        ):
            pattern = NamePattern("{patient}/{side} {date}/*")
            watcher = Watcher(folder.parents[1], client, pattern, ledger, settle=0)
            outcomes = list(watcher.look())
            while watcher.waiting:
                outcomes += watcher.look()
        sent = {outcome.file.name for outcome in outcomes if isinstance(outcome, Sent)}
        assert sent == {name for name, (_, code) in files.items() if not code}

        for site in ("stow", "c-store", "watch"):
            assert_right(clinic.report("P17-L", site=site)["images"])


def test_the_shipped_bundle_gives_one_answer_in_every_container(make_settings, test_data):
    image = Image.open(test_data / "optos" / "half" / "1713.jpg")
    forms = exports(image) | dicoms(image)
    with closing(Examiner(make_settings(models=None))) as examiner:
        examined = {name: examiner.examine(Upload.of_bytes(name, forms[name])) for name in forms}
    plain = examined["plain"].assessment
    assert plain.scores
    same = {
        name
        for name in forms
        if examined[name].facts.fingerprint == examined["plain"].facts.fingerprint
    }
    assert {"16-bit tiff", "rgba", "bmp", "dicom optos", "dicom jpeg 2000"} <= same
    for name, other in ((name, outcome.assessment) for name, outcome in examined.items()):
        assert other.quality.poor_probability == pytest.approx(
            plain.quality.poor_probability, abs=0.05
        ), name
        assert other.anatomy.fovea == pytest.approx(plain.anatomy.fovea, abs=5), name
        if name in same:
            assert other.scores == plain.scores, name
        for disease, scores in plain.scores.items():
            decide = examiner.rulebook.diseases[disease].rule.decide
            assert decide(other.scores[disease]).label == decide(scores).label, name
            # Cutting a picture to 256 colours moves a probability further, as the card says.
            if "palette" not in name:
                assert other.scores[disease] == pytest.approx(scores, abs=0.05), name
