"""The examples on the OpenAPI page: made-up scores, put through the real rules."""

from datetime import date
from typing import Any

from pydantic_core import to_jsonable_python

from app.pipeline.submission import Receipt
from app.screening.assessment import Anatomy, Assessment, Camera, Quality, Side
from app.screening.findings import DecisionRule, Disease
from app.screening.identity import Identity
from app.screening.image import ImageResult
from app.screening.report import Visit, report_visit
from app.screening.rulebook import Rulebook

_RETINOPATHY = Disease(
    "Diabetic retinopathy", "the posterior pole", "retinopathy of any grade", DecisionRule(0.5)
)
_IMAGE = Assessment(
    Camera.ULTRA_WIDEFIELD,
    Quality(0.02, gradable=True),
    Anatomy(Side.LEFT, (1710, 1490), (1985, 1530)),
    {"diabetic_retinopathy": (0.09, 0.91)},
)
REPORT = report_visit(
    Visit(
        site="default",
        eye=Identity("P17-L", "P17", Side.LEFT),
        date=date(2026, 3, 25),
        revision=1,
        rulebook=Rulebook("3f9a1c07be42", "", {"diabetic_retinopathy": _RETINOPATHY}),
        results=[ImageResult("9b2e6d41c0a87f35e1d4b6a09c7f2e58", "a.jpg", _IMAGE)],
    )
)
RECEIPT = Receipt(REPORT.images, (REPORT,))


def success(example: object) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {"application/json": {"example": to_jsonable_python(example)}}}}
