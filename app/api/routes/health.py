"""Health checks and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from app.api.access import Monitor, Serving
from app.screening.refusal import Refusal

router = APIRouter(tags=["operations"])


@router.get("/healthz", summary="Is the process alive?")
async def alive() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz", summary="Are the models warm and the database reachable?")
def ready(service: Serving) -> dict[str, str]:
    examiner = service.examiner
    if not examiner.warm:
        raise Refusal("not_ready", "The models are warming up.")
    service.database.ping()
    bundle_id, provider = examiner.rulebook.bundle_id, examiner.networks.provider
    return {"status": "ready", "model": bundle_id, "provider": provider}


@router.get(
    "/metrics",
    summary="Prometheus metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def metrics(_caller: Monitor, service: Serving) -> Response:
    """Needs a metrics key."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
