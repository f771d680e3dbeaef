"""A site's study as one HTML file that needs nothing else."""

import base64
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.exchange import wording
from app.imaging.decode import decode
from app.screening.criteria import criteria
from app.screening.scope import NOT_A_DEVICE
from app.screening.thresholds import referring_threshold
from app.screening.validation import referable_probability
from training.evaluation import plots
from training.evaluation.intervals import proportion
from training.evaluation.metrics import Answer, detection
from training.validation.site import SiteStudy

REPORT = "report.html"


def write_report(study: SiteStudy, out: Path) -> Path:
    environment = Environment(
        loader=PackageLoader("training.validation", "."), autoescape=True, undefined=StrictUndefined
    )
    functions = criteria, detection, proportion, referable_probability, referring_threshold
    environment.globals |= {f.__name__: f for f in (*functions, disease_plots, thumbnail)}
    template = environment.get_template(REPORT)
    page = template.render(study=study, wording=wording, not_a_device=NOT_A_DEVICE)
    out.mkdir(parents=True, exist_ok=True)
    (out / REPORT).write_text(page, encoding="utf-8")
    return out / REPORT


def disease_plots(disease: str, answers: list[Answer]) -> str:
    figure, (roc, calibration, confusion) = plots.panels(3)
    plots.plot_roc(roc, {"": answers})
    plots.plot_calibration(calibration, answers)
    plots.plot_confusion(confusion, disease, answers)
    figure.savefig(buffer := BytesIO(), format="png")
    return _data_url("png", buffer)


def thumbnail(path: Path) -> str:
    pixels, buffer = decode(path.read_bytes()).pixels, BytesIO()
    pixels.thumbnail((480, 480))
    pixels.save(buffer, "JPEG", quality=85)
    return _data_url("jpeg", buffer)


def _data_url(kind: str, buffer: BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
