"""Originals in an S3-compatible bucket, which replicas share."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from app.records.images.store import ADDRESS, ImageStore, place_of

_CLIENT = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=40,
    # Otherwise, over TLS, boto3 sends a body in chunks with a checksum after them. Several stores
    # refuse that, and some keep the framing as part of the file. The signature covers the body.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    s3={"payload_signing_enabled": True},
)


class BucketStore(ImageStore):
    """The credentials and the region come from the usual `AWS_*` variables and files."""

    def __init__(self, bucket: str, endpoint: str | None) -> None:
        self.bucket = bucket
        with self._failing_as_a_disk():
            self._s3 = boto3.Session().client("s3", endpoint_url=endpoint, config=_CLIENT)

    def open(self, sha256: str) -> IO[bytes]:
        with self._failing_as_a_disk(), ExitStack() as on_failure:
            file = on_failure.enter_context(TemporaryFile())
            in_turn = TransferConfig(use_threads=False)
            self._s3.download_fileobj(self.bucket, place_of(sha256), file, Config=in_turn)
            file.seek(0)
            on_failure.pop_all()
            return file

    def has(self, sha256: str) -> bool:
        try:
            with self._failing_as_a_disk():
                self._s3.head_object(Bucket=self.bucket, Key=place_of(sha256))
        except FileNotFoundError:
            return False
        return True

    def delete(self, sha256: str) -> None:
        """Every version and delete marker: in a versioned bucket, a plain delete only hides it."""
        with self._failing_as_a_disk():
            for version in [*self._versions(place_of(sha256))]:
                self._s3.delete_object(Bucket=self.bucket, **version)

    def addresses(self) -> Iterator[str]:
        """Hidden versions count. An object that is not named as an original does not."""
        with self._failing_as_a_disk():
            keys = (version["Key"] for version in self._versions(""))
            names = (key[-64:] for key in keys if key == place_of(key[-64:]))
            yield from filter(ADDRESS.fullmatch, names)

    def _versions(self, prefix: str) -> Iterator[dict[str, Any]]:
        where: dict[str, Any] = {"Bucket": self.bucket, "Prefix": prefix}
        markers: list[dict[str, Any]] = []
        try:
            for page in self._s3.get_paginator("list_object_versions").paginate(**where):
                yield from map(_named, page.get("Versions", []))
                markers += map(_named, page.get("DeleteMarkers", []))
        except ClientError as error:
            if error.response["Error"]["Code"] != "NotImplemented":
                raise
            # A store that keeps no versions.
            for plain in self._s3.get_paginator("list_objects_v2").paginate(**where):
                yield from ({"Key": each["Key"]} for each in plain.get("Contents", []))
        # Markers last: taking one away brings back the version under it.
        yield from markers

    def sweep(self) -> None:
        """An object appears whole or not at all, so there is nothing to do."""

    def _write(self, sha256: str, file: IO[bytes]) -> None:
        with self._failing_as_a_disk():
            self._s3.put_object(Bucket=self.bucket, Key=place_of(sha256), Body=file)

    @contextmanager
    def _failing_as_a_disk(self) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            code = error.response["Error"]["Code"]
            number = errno.ENOENT if code in ("404", "NoSuchKey") else errno.EIO
            raise OSError(number, f"The bucket {self.bucket} answered {code}") from error
        except BotoCoreError as error:
            cause = type(error).__name__
            raise OSError(errno.EIO, f"The bucket {self.bucket} cannot be used: {cause}") from error


def _named(version: Mapping[str, Any]) -> dict[str, Any]:
    return {"Key": version["Key"], "VersionId": version["VersionId"]}
