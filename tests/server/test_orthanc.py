"""A real PACS and DCMTK's tools, against a real server."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from PIL import Image
from pydicom import uid

from tests.clinic import as_server, eventually, free_port
from tests.dicoms import STUDY, optos, parse, wrap
from tests.pacs import listener_settings
from tests.paper import printed
from tests.pictures import encode, picture
from tests.programs import program

pytestmark = pytest.mark.server

PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"


@pytest.fixture(autouse=True)
def debian_programs_first(monkeypatch):
    """pynetdicom installs a storescu of its own, and Orthanc is in sbin."""
    monkeypatch.setenv("PATH", f"/usr/bin:/usr/sbin:{os.environ['PATH']}")


def dcmtk(tool, *arguments):
    command = [program(tool, "dcmtk"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@contextmanager
def orthanc(folder, dicom_port, clinic, retina_port):
    """Set up as docs/pacs.md says."""
    port, executable = free_port(), program("Orthanc", "orthanc and orthanc-dicomweb")
    stow = {"Url": f"{clinic.client.base_url}/dicom-web/", "HttpHeaders": clinic.headers("station")}
    configuration = {
        "StorageDirectory": str(folder / "orthanc"),
        "IndexDirectory": str(folder / "orthanc"),
        "HttpPort": port,
        "DicomPort": dicom_port,
        "RemoteAccessAllowed": False,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        "DicomCheckModalityHost": True,
        "Plugins": [PLUGIN],
        "DicomModalities": {"retina": ["RETINA", "127.0.0.1", retina_port]},
        "DicomWeb": {"Enable": True, "Servers": {"retina": stow}},
    }
    (file := folder / "orthanc.json").write_text(json.dumps(configuration))
    with (folder / "orthanc.log").open("wb") as log:
        process = subprocess.Popen([executable, file], stdout=log, stderr=subprocess.STDOUT)

    def ready():
        assert process.poll() is None, Path(log.name).read_text()
        with suppress(httpx2.TransportError):
            return pacs.get("/system").is_success

    try:
        with httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False
        ) as pacs:
            eventually(ready)
            yield pacs
    finally:
        process.kill()
        process.wait()


def run_job(pacs, path, study):
    job = pacs.post(path, json={"Resources": [study], "Synchronous": False}).json()["ID"]

    def outcome():
        status = pacs.get(f"/jobs/{job}").json()
        return status if status["State"] in ("Success", "Failure") else None

    assert (status := eventually(outcome, 120))["State"] == "Success", status


def documents_in(pacs, study):
    instances = pacs.get(f"/studies/{study}/instances").json()
    files = (pacs.get(f"/instances/{instance['ID']}/file").content for instance in instances)
    return {parse(file).DocumentTitle: file for file in files if parse(file).Modality == "DOC"}


@pytest.fixture(params=["tiny", "shipped"])
def case(request, bundle):
    """A bundle, two pictures of an eye, and the recommendations that may follow."""
    if request.param == "tiny":
        return bundle, [picture(n, size=(4000, 4000), glaucoma=0.9) for n in range(2)], {"refer"}
    files = sorted((request.getfixturevalue("test_data") / "optos" / "full").iterdir())
    return None, [Image.open(file) for file in files[:2]], {"refer", "review"}


def test_orthanc_forwards_a_study_and_gets_the_report_back(make_settings, case, tmp_path):
    models, (first, second), recommendations = case
    listener, pacs_port = listener_settings(ORTHANC="default"), free_port()
    address = {"ae_title": "ORTHANC", "host": "127.0.0.1", "port": pacs_port}
    settings = make_settings(
        models=models, **listener, pacs={"default": address}, pacs_quiet_seconds=0.5
    )
    title = "Retina Screen left eye 2026-03-25 #1"
    with (
        as_server(settings) as clinic,
        orthanc(tmp_path, pacs_port, clinic, listener["dicom_port"]) as pacs,
    ):
        assert pacs.post("/modalities/retina/echo", json={}).is_success
        study = pacs.post("/instances", content=optos(first)).json()["ParentStudy"]
        run_job(pacs, "/dicom-web/servers/retina/stow", study)
        document = eventually(lambda: documents_in(pacs, study).get(title))

        later = pacs.post("/instances", content=optos(second)).json()["ID"]
        run_job(pacs, "/modalities/retina/store", later)
        eventually(lambda: len(documents_in(pacs, study)) == 2)

        # The same pixels as PNG files, at another site, must give the same report.
        exports = [encode(image, "PNG", compress_level=0) for image in (first, second)]
        eye = {"patient_id": "P17", "laterality": "L", "captured_at": "2026-03-25"}
        [expected], report = (
            clinic.screen(*exports, **eye, site="other")["eyes"],
            clinic.report("P17-L"),
        )
        for field in ("visit", "consensus", "consistency", "recommendation", "reasons"):
            assert report[field] == expected[field]
        assert report["visit"]["images"] == 2 and report["recommendation"] in recommendations

        # By now the study holds our own documents, and a PACS forwards those too.
        run_job(pacs, "/dicom-web/servers/retina/stow", study)
        run_job(pacs, "/modalities/retina/store", study)
        assert clinic.report("P17-L") == report and len(pacs.get("/studies").json()) == 1
    assert "P17" not in clinic.log.read_text()

    (tmp_path / "report.dcm").write_bytes(document)
    assert dcmtk("dcm2pdf", tmp_path / "report.dcm", tmp_path / "report.pdf").returncode == 0
    assert parse(document).StudyInstanceUID == STUDY
    assert "P17-L" in printed((tmp_path / "report.pdf").read_bytes())


def test_dcmtk_sends_what_it_has_compressed(make_settings, tmp_path):
    listener, image, plain = listener_settings(), picture(glaucoma=0.9), tmp_path / "plain.dcm"
    plain.write_bytes(wrap(image.tobytes(), image.size, uid.ExplicitVRLittleEndian))
    us = ["-aet", "OPTOS", "-aec", "RETINA", "127.0.0.1", listener["dicom_port"]]
    with as_server(make_settings(**listener)) as clinic:
        assert dcmtk("echoscu", *us).returncode == 0
        assert "Calling AE Title Not Recognized" in dcmtk("echoscu", *us[2:]).stderr
        assert dcmtk("storescu", "-R", *us, plain).returncode == 0
        for *compress, offer in [
            ("dcmcjpeg", "+e1", "-xs"),
            ("dcmcjpls", "+el", "-xt"),
            ("dcmcjpls", "+el", "+in", "-xt"),
            ("dcmcrle", "-xr"),
            ("dcmconv", "+tb", "-xb"),
            ("dcmcjpeg", "+eb", "-xy"),
            ("dcmcjpeg", "+eb", "+cr", "-xy"),
        ]:
            assert dcmtk(*compress, plain, tmp_path / "coded.dcm").returncode == 0
            sent = dcmtk("storescu", "-v", "-R", offer, *us, tmp_path / "coded.dcm")
            assert "Store Response (Success)" in sent.stderr, (compress, sent.stderr)
        images = clinic.report("P17-L")["images"]
    # The lossless forms are one picture.
    probabilities = [image["findings"]["glaucoma"]["probability"] for image in images]
    assert probabilities == pytest.approx([0.9] * 3, abs=0.02)
