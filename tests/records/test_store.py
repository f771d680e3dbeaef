import hashlib
from io import BytesIO

import pytest

from app.records.images.store import FolderStore, writing_durably
from app.records.images.stores import open_store
from tests.clinic import free_port
from tests.pictures import photograph


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.server)])
def store(request, make_settings):
    bucket = request.getfixturevalue("seaweed").new_bucket() if request.param == "bucket" else {}
    return open_store(make_settings(**bucket))


@pytest.mark.parametrize("content", [b"image", bytes(range(256)) * 40_000], ids=["small", "large"])
def test_a_file_is_kept_under_its_hash_until_it_is_deleted(store, content):
    address, other = store.put(BytesIO(content)), store.put(BytesIO(b"other"))
    assert address == hashlib.sha256(content).hexdigest() and store.has(address)
    with store.open(address) as file:
        assert file.read() == content
    for _ in range(2):
        store.delete(address)
    assert store.has(other) and not store.has(address)
    with pytest.raises(FileNotFoundError):
        store.open(address)


@pytest.mark.server
def test_a_versioned_bucket_keeps_no_copy_of_a_deleted_file(seaweed, make_settings):
    store = open_store(make_settings(**seaweed.new_bucket()))
    versioned = {"Status": "Enabled"}
    seaweed.client.put_bucket_versioning(Bucket=store.bucket, VersioningConfiguration=versioned)
    [address] = {store.put(BytesIO(b"image")) for _ in range(2)}
    assert len(seaweed.client.list_object_versions(Bucket=store.bucket)["Versions"]) == 2
    store.delete(address)
    assert not seaweed.client.list_object_versions(Bucket=store.bucket).get("Versions")


@pytest.mark.server
@pytest.mark.parametrize("fault", ["down", "wrong secret"])
def test_a_failing_bucket_acknowledges_nothing(seaweed, open_clinic, monkeypatch, fault):
    bucket = seaweed.new_bucket()
    if fault == "down":
        bucket["s3_endpoint"] = f"http://127.0.0.1:{free_port()}"
    else:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    clinic = open_clinic(**bucket)
    assert clinic.post(photograph(), eye_id="e").json()["code"] == "storage_unavailable"
    assert clinic.get("/v1/eyes/e/report").status_code == 404


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), writing_durably(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError("The disk is full.")
    assert list(tmp_path.iterdir()) == []


def test_a_sweep_spares_a_file_that_is_still_being_written(tmp_path):
    (partials := tmp_path / "partial").mkdir()
    (partials / "abandoned.partial").touch()
    with writing_durably(tmp_path / "file", partials) as file:
        file.write(b"whole")
        FolderStore(tmp_path).sweep()
    assert (tmp_path / "file").read_bytes() == b"whole" and not any(partials.iterdir())
