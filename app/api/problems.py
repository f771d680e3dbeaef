"""Errors, as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from app.screening.image import ImageReport
from app.screening.refusal import Refusal

MEDIA_TYPE = "application/problem+json"

_STATUSES = {
    "malformed_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "stale_page": 403,
    "not_found": 404,
    "upload_stalled": 408,
    "identity_conflict": 409,
    "duplicate_conflict": 409,
    "visit_changed": 409,
    "review_conflict": 409,
    "same_eye": 409,
    "already_graded": 409,
    "already_reviewed": 409,
    "not_blind": 409,
    "erased_picture": 409,
    "original_lost": 410,
    "request_too_large": 413,
    "too_many_images": 413,
    "file_too_large": 413,
    "too_many_pixels": 413,
    "not_multipart": 415,
    "not_an_image": 415,
    "internal_error": 500,
    "busy": 503,
    "not_ready": 503,
    "erasure_unfinished": 503,
    "storage_unavailable": 503,
}
"""By a refusal's code. Any other is 422."""
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "5"},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    images: tuple[ImageReport, ...] = ()
    """Where no image of a request was accepted: each file, with its own error."""


def problem(
    code: str,
    detail: str,
    *,
    status: int | None = None,
    images: tuple[ImageReport, ...] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    status = status or _STATUSES.get(code, 422)
    body = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, code=code, images=images
    )
    text = body.model_dump_json(exclude=None if images else {"images"})
    return Response(text, status, headers or _HEADERS.get(status), MEDIA_TYPE)


def documented(meanings: Mapping[int | str, str]) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's `responses` for these problems."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": text, "content": content} for status, text in meanings.items()}


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_request: Request, refusal: Refusal) -> Response:
        return problem(refusal.code, refusal.message)

    @app.exception_handler(HTTPException)
    async def http_error(_request: Request, error: HTTPException) -> Response:
        # FastAPI wraps whatever goes wrong while it reads a body.
        if isinstance(refusal := error.__cause__, Refusal):
            return problem(refusal.code, refusal.message)
        code = HTTPStatus(error.status_code).name.lower()
        return problem(code, str(error.detail), status=error.status_code, headers=error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> Response:
        return problem("invalid_request", "; ".join(map(_cause, error.errors())))


def _cause(error: Mapping[str, Any]) -> str:
    unknown = f", not {str(error['input'])[:40]!r}" if error["type"] == "enum" else ""
    return f"{error['loc'][-1]}: {error['msg']}{unknown}"
