"""The pages. They show what the API's routes return, and change things only by calling them."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from app.web import pages, sign_in


def serve_pages(app: FastAPI) -> None:
    app.mount("/static/leaflet", StaticFiles(packages=[("xstatic.pkg.leaflet", "data")]))
    app.mount("/static", StaticFiles(packages=[("app.web", "static")]))
    for door in (pages, sign_in):
        app.include_router(door.router, include_in_schema=False)
