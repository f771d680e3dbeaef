"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI

from app.api import audit
from app.api.bodies import LimitingBodies
from app.api.downloads import DRAWINGS_AT_ONCE
from app.api.observing import Observing
from app.api.parameters import refuse_unknown_parameters
from app.api.problems import answer_with_problems, documented
from app.api.routes import (
    captures,
    changes,
    erasures,
    eyes,
    figures,
    grading,
    health,
    images,
    patients,
    reviews,
    screen,
    stow,
    worklist,
)
from app.api.routes.docs import serve_docs
from app.pipeline.service import Service
from app.pipeline.submission import Priority
from app.screening.scope import NOT_A_DEVICE
from app.web import serve_pages


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        await to_thread.run_sync(service.examiner.warm_up)
        yield

    app = FastAPI(
        title="Retina Screen",
        version=version("retina-screen"),
        description="Screens retinal images, and gives one report for each eye. "
        f"Press Authorize and paste a key to try it. {NOT_A_DEVICE}",
        lifespan=lifespan,
        dependencies=[Depends(refuse_unknown_parameters)],
        docs_url=None,
        redoc_url=None,
        responses=documented(
            {"4XX": "The key, its role or the request is wrong.", 503: "Try again shortly."}
        ),
        # FastAPI's own traces hold each request's path, and so eyes' ids.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.drawings = CapacityLimiter(DRAWINGS_AT_ONCE)
    app.state.service = service
    # A thread for every place in the queue, apart from those of reports and health checks.
    app.state.screenings = CapacityLimiter(len(Priority) * service.settings.max_queue)
    app.add_middleware(LimitingBodies, settings=service.settings)
    app.add_middleware(audit.Auditing, database=service.database)
    app.add_middleware(Observing, metrics=service.metrics)
    answer_with_problems(app)
    doors = (screen, stow, eyes, patients, images, worklist, reviews, grading, audit, erasures)
    for door in (*doors, captures, changes, figures, health):
        app.include_router(door.router)
    serve_docs(app)
    serve_pages(app)
    return app
