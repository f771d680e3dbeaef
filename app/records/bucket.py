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
        """Every version: in a versioned bucket, a plain delete only hides the file."""
        key = place_of(sha256)
        with self._failing_as_a_disk():
            listing = self._s3.list_object_versions(Bucket=self.bucket, Prefix=key)
            for version in listing.get("Versions", []):
                self._s3.delete_object(Bucket=self.bucket, Key=key, VersionId=version["VersionId"])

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
