"""Multipart bodies, written to disk as they stream in, within the limits.

Starlette's own parser takes a whole file before a route can check its size.
"""

import asyncio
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

from app.pipeline.submission import Upload
from app.screening.refusal import Refusal
from app.settings import Settings

_MAX_FIELD_BYTES = 4096
_MAX_FIELDS = 256
_OVERHEAD_BYTES = 2**20
"""Room for the fields and the parts' headers."""


@dataclass
class Form:
    fields: list[tuple[str, bytes]] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)


@asynccontextmanager
async def receive_form(request: Request, settings: Settings) -> AsyncIterator[Form]:
    """The request's text fields, and its parts named `image`, which last as long as the block."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise Refusal(
            "not_multipart", "Send multipart/form-data, as `curl -F image=@FILE -F eye_id=ID` does."
        )
    with ExitStack() as files:
        try:
            reader = _Reader(options[b"boundary"], settings, files)
            async for chunk in limited_body(request, settings):
                await run_in_threadpool(reader.parser.write, chunk)
        except FormParserError as error:
            raise Refusal("malformed_request", "The multipart body is malformed.") from error
        if not reader.complete:
            raise Refusal("malformed_request", "The multipart body ends before its last boundary.")
        yield reader.form


async def limited_body(request: Request, settings: Settings) -> AsyncIterator[bytes]:
    limit = settings.max_images * settings.max_image_bytes + _OVERHEAD_BYTES
    too_large = Refusal(
        "request_too_large",
        f"The request is too large: the limit is {settings.max_images} images "
        f"of {settings.max_image_mb:g} MB each.",
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, received = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(settings.upload_timeout):
                chunk = await anext(chunks, None)
        except TimeoutError:
            stalled = f"Nothing arrived for {settings.upload_timeout:g} seconds. Send it again."
            raise Refusal("upload_stalled", stalled) from None
        except ClientDisconnect:
            raise Refusal("malformed_request", "The sender hung up.") from None
        if chunk is None:
            return
        if (received := received + len(chunk)) > limit:
            raise too_large
        yield chunk


class _Reader:
    def __init__(self, boundary: bytes, settings: Settings, files: ExitStack) -> None:
        self.form, self.complete = Form(), False
        self._settings, self._files = settings, files
        self._header, self._disposition, self._name = b"", b"", ""
        self._part: IO[bytes] = BytesIO()
        self.parser = MultipartParser(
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

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition += data[start:end]

    def _on_header_end(self) -> None:
        self._header = b""

    def _on_headers_finished(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        self._name = options.get(b"name", b"").decode(errors="replace")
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
        self._part.write(memoryview(data)[start:end][: limit + 1 - self._part.tell()])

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
