"""The pages. They show what the API's routes return, and change things only by calling them."""

import mimetypes

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from app.web import figures, pages, sign_in
from app.web.refusals import answer_browsers_with_pages


def serve_pages(app: FastAPI) -> None:
    # On Windows, Python takes these from the registry, where .js is often text/plain. A browser
    # runs no module of that type.
    for kind, suffix in (
        ("text/javascript", ".js"),
        ("text/css", ".css"),
        ("image/svg+xml", ".svg"),
    ):
        mimetypes.add_type(kind, suffix)
    app.mount("/static/leaflet", StaticFiles(packages=[("app.web", "vendor/leaflet")]))
    app.mount("/static", StaticFiles(packages=[("app.web", "static")]))
    for door in (pages, figures, sign_in):
        app.include_router(door.router, include_in_schema=False)
    answer_browsers_with_pages(app)
