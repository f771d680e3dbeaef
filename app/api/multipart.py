"""Multipart bodies, written to disk as they stream in, within the limits.

Starlette's own parser takes a whole file before a route can check its size.
"""

import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from app.api.bodies import expect_images
from app.pipeline.submission import Upload
from app.screening.refusal import Refusal
from app.settings import Settings

_MAX_FIELD_BYTES = 4096
_MAX_FIELDS = 256
_BATCH_BYTES = 2**20
"""Handing each small chunk to a thread costs more than parsing it."""
_MAX_EXCESS_BYTES = 32 * 2**20
"""How much past the limit is read, so as to refuse a file alone and reach the ones after it."""


@dataclass
class Form:
    fields: list[tuple[str, bytes]] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)


@asynccontextmanager
async def receive_form(request: Request, settings: Settings) -> AsyncIterator[Form]:
    """The request's text fields, and its parts named `image`, which last as long as the block."""
    advice = "as `curl -F image=@FILE -F eye_id=ID` does"
    with ExitStack() as files:
        boundary = _boundary(request, "multipart/form-data", advice)
        yield await _read(request, boundary, settings, files, named=True)


@asynccontextmanager
async def receive_instances(request: Request, settings: Settings) -> AsyncIterator[list[Upload]]:
    """Every part of a STOW-RS body, for as long as the block lasts."""
    with ExitStack() as files:
        boundary = _boundary(request, "multipart/related", "with a DICOM file in each part")
        yield (await _read(request, boundary, settings, files, named=False)).uploads


def _boundary(request: Request, expected: str, advice: str) -> bytes:
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != expected.encode() or not options.get(b"boundary"):
        raise Refusal("not_multipart", f"Send {expected}, {advice}.")
    return options[b"boundary"]


async def _read(
    request: Request, boundary: bytes, settings: Settings, files: ExitStack, named: bool
) -> Form:
    expect_images(request)
    try:
        reader = _Reader(boundary, settings, files, named)
        batch, size = [], 0
        # The stream ends with an empty chunk.
        async for chunk in request.stream():
            batch.append(chunk)
            size += len(chunk)
            if size >= _BATCH_BYTES or not chunk:
                await run_in_threadpool(reader.write, batch)
                batch, size = [], 0
    except FormParserError as error:
        raise Refusal("malformed_request", "The multipart body is malformed.") from error
    except ClientDisconnect:
        raise Refusal("malformed_request", "The sender hung up.") from None
    if not reader.complete:
        raise Refusal("malformed_request", "The multipart body ends before its last boundary.")
    return reader.form


class _Reader:
    def __init__(self, boundary: bytes, settings: Settings, files: ExitStack, named: bool) -> None:
        self.form, self.complete = Form(), False
        self._named, self._excess = named, 0
        self._settings, self._files = settings, files
        self._header, self._disposition, self._name = b"", b"", ""
        self._part: IO[bytes] = BytesIO()
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_name,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_headers_finished,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def write(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._parser.write(chunk)

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition += data[start:end]

    def _on_header_end(self) -> None:
        self._header = b""

    def _on_headers_finished(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        self._name = options.get(b"name", b"").decode(errors="replace") if self._named else "image"
        if self._name == "image":
            self._part = self._new_image(options.get(b"filename", b"").decode(errors="replace"))
        else:
            self._part = BytesIO()

    def _new_image(self, name: str) -> IO[bytes]:
        if len(self.form.uploads) == self._settings.max_images:
            limit = self._settings.max_images
            raise Refusal("too_many_images", f"A request may hold {limit} images at most.")
        # In the data folder, since a container's /tmp is often memory.
        file = self._files.enter_context(tempfile.TemporaryFile(dir=self._settings.data_dir))  # noqa: SIM115
        self.form.uploads.append(Upload.of_file(name, file))
        return file

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        # One byte past the limit is kept, so that this file is refused and the others are not.
        limit = self._settings.max_image_bytes if self._name == "image" else _MAX_FIELD_BYTES
        kept = self._part.write(memoryview(data)[start:end][: limit + 1 - self._part.tell()])
        self._excess += end - start - kept
        if self._excess > _MAX_EXCESS_BYTES:
            limit_mb = self._settings.max_image_mb
            raise Refusal("file_too_large", f"A file is too large: the limit is {limit_mb:g} MB.")

    def _on_part_end(self) -> None:
        if isinstance(self._part, BytesIO):
            if self._part.tell() > _MAX_FIELD_BYTES or len(self.form.fields) == _MAX_FIELDS:
                raise Refusal(
                    "request_too_large",
                    f"The field {self._name!r} is too large. A file's part must be named `image`.",
                )
            self.form.fields.append((self._name, self._part.getvalue()))

    def _on_end(self) -> None:
        self.complete = True
