import json

import pytest

from app.inference.bundle import Bundle, BundleError
from app.inference.manifest import MANIFEST
from app.inference.runtime import Session
from tests.bundles import evidence, tiny_bundle, with_int8


@pytest.fixture
def folder(tmp_path):
    return with_int8(tiny_bundle(tmp_path / "models"))


def edit_manifest(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", [MANIFEST, "gate.onnx", "detector.onnx", "detector.int8.onnx"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(BundleError, match=f"is missing {name}"):
        Bundle.open(folder)


@pytest.mark.parametrize("name", ["gate.onnx", "detector.onnx", "detector.int8.onnx"])
def test_one_changed_bit_is_noticed(folder, name):
    content = bytearray((folder / name).read_bytes())
    content[len(content) // 2] ^= 1
    (folder / name).write_bytes(content)
    with pytest.raises(BundleError, match=f"{name} has been altered"):
        Bundle.open(folder)


def test_a_graph_with_no_hash_is_not_served(folder):
    edit_manifest(folder, lambda manifest: manifest["files"].pop("detector.int8.onnx"))
    with pytest.raises(BundleError, match=r"detector\.int8\.onnx"):
        Bundle.open(folder)


@pytest.mark.parametrize("change", [{"format": 3}, {"gate": None}, {"treshold": 0.5}])
def test_a_manifest_that_is_not_understood_is_refused(folder, change):
    edit_manifest(folder, lambda manifest: manifest.update(change))
    with pytest.raises(BundleError, match="not a valid manifest"):
        Bundle.open(folder)


def test_a_file_that_is_no_graph_is_named(folder):
    with pytest.raises(BundleError, match=f"cannot load .*{MANIFEST}"):
        Session(folder / MANIFEST, threads=1)


def test_weights_and_views_change_the_weights_id_and_evidence_does_not(tmp_path):
    def opened(name, **changes):
        return Bundle.open(tiny_bundle(tmp_path / name, **changes))

    plain, validated = opened("plain"), opened("validated", validations=[evidence()])
    assert opened("copy").id == plain.id != validated.id
    assert validated.manifest.weights_id == plain.manifest.weights_id
    assert opened("biased", bias=0.1).manifest.weights_id != plain.manifest.weights_id
    edit_manifest(plain.folder, lambda manifest: manifest["gate"]["view"].update(fit="pad"))
    assert Bundle.open(plain.folder).manifest.weights_id != plain.manifest.weights_id
