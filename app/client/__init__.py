"""A typed client for the HTTP API."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import date
from os import PathLike
from pathlib import Path
from typing import IO, Any, Self, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import ValidationError

from app.client.answers import Answers
from app.pipeline.submission import Receipt, printable
from app.screening.image import ImageReport
from app.screening.report import Report

__all__ = ["Client", "ImageReport", "Receipt", "Refused", "Report", "Unavailable"]

T = TypeVar("T")
Image = str | PathLike[str] | tuple[str, bytes]
"""A path, or a file's name and content."""

_RECEIPT, _REPORT = Answers(Receipt), Answers(Report)
_IMAGES = Answers(tuple[ImageReport, ...])


class Unavailable(Exception):
    """The service did not answer, or could not do the work. Sending it again is harmless."""

    def __init__(self, reason: str, retry_after: int | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        """The seconds that the service asked for."""


class Refused(Exception):
    """The service said no, and will say the same again."""

    def __init__(self, status: int, code: str, detail: str, images: Iterable[ImageReport]) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail = status, code, detail
        self.images = tuple(images)
        """Where no image was accepted: each file, with its own error."""


class Client:
    def __init__(self, url: str, key: str, timeout: float = 300) -> None:
        self._http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx2.Timeout(timeout, connect=10),
        )

    def screen(
        self,
        *images: Image,
        eye_id: str | None = None,
        patient_id: str | None = None,
        laterality: str | None = None,
        captured_at: date | str | None = None,
        issuer: str | None = None,
        birth_date: date | str | None = None,
        photographer: str | None = None,
        bulk: bool = False,
    ) -> Receipt:
        """Screen images of one eye. DICOM files need no other argument.

        Set `bulk` where no one is waiting for the answer: stations then go first.
        """
        fields = {"eye_id": eye_id, "patient_id": patient_id, "laterality": laterality}
        dates = {"captured_at": captured_at, "birth_date": birth_date}
        form = {
            name: value.isoformat() if isinstance(value, date) else value
            for name, value in {
                **fields,
                **dates,
                "issuer": issuer,
                "photographer": photographer,
            }.items()
            if value is not None
        }
        with ExitStack() as opened:
            files = [("image", _part(image, opened)) for image in images]
            headers = {"Priority": "u=7"} if bulk else {}
            response = self._request("POST", "v1/screen", data=form, files=files, headers=headers)
        return _parse(_RECEIPT, response.content)

    def report(self, eye_id: str, day: date | None = None) -> Report:
        """The report on the eye's latest visit, or on the one of that day."""
        path, query = f"v1/eyes/{quote(eye_id, safe='')}/report", {"date": str(day)} if day else {}
        return _parse(_REPORT, self._request("GET", path, params=query).content)

    def original(self, image_id: str) -> bytes:
        return self._request("GET", f"v1/images/{quote(image_id, safe='')}/original").content

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx2.RequestError as error:
            raise Unavailable(f"No answer from {self._http.base_url}: {error}") from error
        if response.is_success:
            return response
        status = response.status_code
        # Anything else is from a proxy, or from a server that is not this service.
        if not response.headers.get("content-type", "").startswith("application/problem+json"):
            raise Unavailable(f"{self._http.base_url} answered {status} {response.reason_phrase}.")
        problem = response.json()
        if status >= 500 or status in (408, 429):
            pause = response.headers.get("retry-after", "")
            raise Unavailable(problem["detail"], int(pause) if pause.isdecimal() else None)
        images = _parse(_IMAGES, json.dumps(problem.get("images", ())))
        raise Refused(status, problem["code"], problem["detail"], images)


def _part(image: Image, opened: ExitStack) -> tuple[str, bytes | IO[bytes]]:
    if isinstance(image, tuple):
        return printable(image[0]), image[1]
    return printable(Path(image).name), opened.enter_context(Path(image).open("rb"))


def _parse(kind: Answers[T], answer: bytes | str) -> T:
    try:
        return kind.read(answer)
    except ValidationError as error:
        raise Unavailable("The answer is not from this version of Retina Screen.") from error
