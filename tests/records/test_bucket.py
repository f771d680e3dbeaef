import hashlib
import json
from io import BytesIO

import pytest

from app.records.images.store import place_of
from app.records.images.stores import open_store
from tests.clinic import free_port
from tests.pictures import photograph
from tests.programs import program
from tests.servers import running, wait_for

pytestmark = pytest.mark.server

# As several S3-compatible stores answer a checksum that they do not know, and a list of versions.
PLAIN_STORE = """
{
    admin off
    skip_install_trust
    auto_https disable_redirects
}
https://127.0.0.1:{$PORT} {
    bind 127.0.0.1
    tls internal
    log
    @trailer header X-Amz-Trailer *
    @checksum header X-Amz-Sdk-Checksum-Algorithm *
    @mode header X-Amz-Checksum-Mode *
    @versions query versions=*
    respond @trailer "<Error><Code>InvalidArgument</Code></Error>" 400
    respond @checksum "<Error><Code>InvalidArgument</Code></Error>" 400
    respond @mode "<Error><Code>InvalidArgument</Code></Error>" 400
    respond @versions "<Error><Code>NotImplemented</Code></Error>" 501
    reverse_proxy {$UPSTREAM}
}
"""


def test_a_plain_store_behind_tls_keeps_and_erases_files(
    seaweed, make_settings, tmp_path, monkeypatch
):
    port, log, bucket = free_port(), tmp_path / "log", seaweed.new_bucket()
    (config := tmp_path / "Caddyfile").write_text(PLAIN_STORE)
    variables = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(tmp_path))
    variables |= {"PORT": str(port), "UPSTREAM": seaweed.endpoint}
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "caddy/pki/authorities/local/root.crt"))
    content = bytes(range(256)) * 40_000
    with running(
        [program("caddy", "caddy"), "run", f"--config={config}"], log, env=variables
    ) as caddy:
        wait_for(caddy, log, lambda: "certificate obtained" in log.read_text())
        store = open_store(make_settings(**bucket | {"s3_endpoint": f"https://127.0.0.1:{port}"}))
        address = store.put(BytesIO(content))
        assert store.read(address) == content
        assert list(store.addresses()) == [address]
        store.delete(address)
        assert not store.has(address)
    [put] = [json.loads(line) for line in log.read_text().splitlines() if '"method":"PUT"' in line]
    assert put["request"]["headers"]["X-Amz-Content-Sha256"] == [address]


def test_erasure_leaves_no_version_or_marker_on_any_page(seaweed, make_settings):
    store = open_store(make_settings(**seaweed.new_bucket()))
    versioned = {"Status": "Enabled"}
    seaweed.client.put_bucket_versioning(Bucket=store.bucket, VersioningConfiguration=versioned)
    for _ in range(4):
        address = store.put(BytesIO(b"image"))
        seaweed.client.delete_object(Bucket=store.bucket, Key=place_of(address))
    store._s3.meta.events.register(
        "provide-client-params.s3.ListObjectVersions", lambda params, **_: params.update(MaxKeys=3)
    )
    store.delete(address)
    left = seaweed.client.list_object_versions(Bucket=store.bucket)
    assert not left.get("Versions") and not left.get("DeleteMarkers")


def test_erasure_takes_an_original_that_a_crash_left(seaweed, open_clinic):
    clinic = open_clinic(**seaweed.new_bucket())
    store = clinic.service.store
    for seed, eye in enumerate(("goes", "stays")):
        clinic.screen(photograph(seed), eye_id=eye)
    store.put(BytesIO(b"no row names this"))
    seaweed.client.put_object(Bucket=store.bucket, Key="notes.txt", Body=b"the operator's own")
    clinic.client.post("/v1/erasures", json={"eye_id": "goes"}, headers=clinic.headers("admin"))
    left = {each["Key"] for each in seaweed.client.list_objects_v2(Bucket=store.bucket)["Contents"]}
    assert left == {"notes.txt", place_of(hashlib.sha256(photograph(1)).hexdigest())}
