"""A site's study as one HTML file that needs nothing else."""

import base64
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from app.exchange import wording
from app.exchange.labels import LabelledImage
from app.imaging.decode import decode
from app.screening import criteria
from app.screening.findings import Label
from app.screening.scope import NOT_A_DEVICE
from app.screening.validation import Tally
from training.evaluation import plots
from training.evaluation.intervals import Estimate, proportion
from training.evaluation.metrics import Answer, detection
from training.validation.site import SiteStudy
from training.validation.trial import Tested, Trial

REPORT = "report.html"
_MISTAKES = 4
"""Of each kind, for each disease."""


@dataclass(frozen=True)
class Criterion:
    """A row of the evidence."""

    title: str
    disease: str | None
    tally: Tally
    turned_back: int
    eyes: int
    """Those turned back included."""

    @property
    def share(self) -> Estimate | None:
        return proportion(self.tally.right, self.tally.eyes)

    @property
    def at_worst(self) -> Estimate | None:
        return proportion(self.tally.right, self.eyes)


@dataclass(frozen=True)
class Mistake:
    answer: Answer
    image: LabelledImage
    """The one that scored highest."""


def evidence(study: SiteStudy, trial: Trial) -> list[Criterion]:
    validation, rows = trial.validation, []
    for name in [*validation.rules, None]:
        if name is None:
            title, tally = "Healthy eyes not referred", validation.healthy_not_referred
            eyes = [t for t in trial.tested if t.eye.is_healthy(list(validation.rules))]
        else:
            title, tally = (
                f"{study.rulebook.diseases[name].title} found",
                validation.sensitivity[name],
            )
            eyes = [t for t in trial.tested if t.eye.has(name)]
        rows.append(Criterion(title, name, tally, sum(t.turned_back for t in eyes), len(eyes)))
    return rows


def write_report(study: SiteStudy, out: Path) -> Path:
    environment = Environment(
        loader=PackageLoader("training.validation", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(REPORT).render(
        study=study,
        criteria=criteria,
        wording=wording,
        not_a_device=NOT_A_DEVICE,
        evidence=evidence,
        detection=detection,
        disease_plots=_disease_plots,
        gate_plot=_gate_plot,
        mistakes=_mistakes,
        thumbnail=_thumbnail,
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / REPORT).write_text(page, encoding="utf-8")
    return out / REPORT


def _disease_plots(disease: str, answers: list[Answer]) -> str:
    figure, (roc, calibration, confusion) = plots.panels(3)
    plots.plot_roc(roc, {"": answers})
    plots.plot_calibration(calibration, answers)
    plots.plot_confusion(confusion, disease, answers)
    return _embedded(figure)


def _gate_plot(study: SiteStudy, trial: Trial) -> str:
    images = [image for each in trial.tested for image in each.eye.images]
    counts = {"All images": (sum(not image.quality.gradable for image in images), len(images))}
    for row in evidence(study, trial):
        group = study.rulebook.diseases[row.disease].title if row.disease else "Healthy"
        counts[f"{group}, eyes"] = row.turned_back, row.eyes
    rates = {
        f"{name}: {count} of {total}": rate
        for name, (count, total) in counts.items()
        if (rate := proportion(count, total))
    }
    return _embedded(plots.rates_figure(rates, "Turned back, % with its 95% interval"))


def _mistakes(trial: Trial, disease: str) -> list[Mistake]:
    """The most confident misses, then the most confident false alarms."""
    wrong = [
        Mistake(answer, _likeliest(each, disease))
        for each in trial.tested
        if (answer := each.answer(disease))
        and (answer.truth is Label.ABSENT) != (answer.said is Label.ABSENT)
    ]
    wrong.sort(key=lambda mistake: mistake.answer.probability or 0)
    misses = [m for m in wrong if m.answer.said is Label.ABSENT]
    alarms = [m for m in reversed(wrong) if m.answer.truth is Label.ABSENT]
    return misses[:_MISTAKES] + alarms[:_MISTAKES]


def _likeliest(tested: Tested, disease: str) -> LabelledImage:
    pairs = zip(tested.eye.cases, tested.eye.images, strict=True)
    absent = [(image.scores[disease][0], case.image) for case, image in pairs if image.scores]
    return min(absent, key=lambda pair: pair[0])[1]


def _thumbnail(path: Path) -> str:
    pixels, buffer = decode(path.read_bytes()).pixels, BytesIO()
    pixels.thumbnail((480, 480))
    pixels.save(buffer, "JPEG", quality=85)
    return _data_url("jpeg", buffer)


def _embedded(figure: Figure) -> str:
    buffer = BytesIO()
    figure.savefig(buffer, format="png")
    return _data_url("png", buffer)


def _data_url(kind: str, buffer: BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
