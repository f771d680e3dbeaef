"""Originals in an S3-compatible bucket, which replicas share."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import IO

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from app.records.store import ImageStore, place_of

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
        key = place_of(sha256)
        with self._failing_as_a_disk():
            try:
                pages = [
                    *self._s3.get_paginator("list_object_versions").paginate(
                        Bucket=self.bucket, Prefix=key
                    )
                ]
            except ClientError as error:
                if error.response["Error"]["Code"] != "NotImplemented":
                    raise
                # A store that keeps no versions.
                self._s3.delete_object(Bucket=self.bucket, Key=key)
                return
            # Markers last: taking one away brings back the version under it.
            versions = [v["VersionId"] for page in pages for v in page.get("Versions", [])]
            versions += [m["VersionId"] for page in pages for m in page.get("DeleteMarkers", [])]
            for version in versions:
                self._s3.delete_object(Bucket=self.bucket, Key=key, VersionId=version)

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
