"""Reports, worklists, the feed and the figures over HTTP, as the number of stored images grows.

The rows are synthetic, and no image files are written. The database is a temporary SQLite one, or
an empty one that RETINA_DATABASE_URL names.
"""

import datetime as dt
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import numpy as np
from sqlalchemy import Text, column, insert, select, table, text

from app.pipeline.examiner import Examined, Examiner
from app.pipeline.submission import Upload
from app.records.columns import Frozen
from app.records.database import Database
from app.records.tables import LOTS, Base, BundleRow, EyeRow, now
from app.records.visits.figures import Grouping
from app.sample import SAMPLE_IMAGE
from app.screening.assessment import Anatomy, Assessment, Quality, Side
from app.screening.figures import Counts
from app.screening.findings import Label
from app.screening.grade import Grade
from app.screening.image import image_id_of
from app.screening.priority import RANKS
from app.screening.recommendation import Recommendation, Verdict, judge
from app.screening.review import FellowEye, State, Surroundings, conclude
from app.screening.rulebook import Rulebook
from app.settings import DEFAULT_SITE, Settings
from benchmarks.servers import Server, ours

SIZES = (100_000, 1_000_000)
VISITS_AN_EYE, IMAGES_A_VISIT = 3, 2
IMAGES_AN_EYE = VISITS_AN_EYE * IMAGES_A_VISIT
REVIEWED_SHARE, BLIND_SHARE = 0.7, 0.05
"""Of the visits, and of those that are reviewed."""
CLINICS, PHOTOGRAPHERS = 6, 24
_FIGURES_REQUESTS = 20
_DAYS_APART = 365
_EYES_A_BATCH = 5000

Rows = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Kind:
    """A kind of visit."""

    share: float
    images: tuple[Assessment, ...]
    verdict: Verdict


def measure(
    work: Path, sizes: Sequence[int] = SIZES, models: Path | None = None, requests: int = 100
) -> dict[int, dict[str, float]]:
    """For each number of images, the p95 in milliseconds of each kind of request."""
    figures, eyes = {}, 0
    with TemporaryDirectory(dir=work) as folder:
        settings = Settings(data_dir=Path(folder), models=models)
        rulebook, sample = _screen_sample(settings)
        with closing(Database.open(settings)) as database:
            with database.writing() as session:
                if session.scalar(select(EyeRow.id).limit(1)):
                    raise SystemExit("RETINA_DATABASE_URL names a database that is in use.")
                session.add(BundleRow(id=rulebook.bundle_id, rulebook=rulebook))
            for size in sorted(sizes):
                new_eyes = range(eyes, eyes := max(1, size // IMAGES_AN_EYE))
                fill(database, new_eyes, rulebook, sample)
                # Else each request's audit entry waits for the disk to finish with the filling.
                os.sync()
                with ours(work, models, settings.data_dir) as server:
                    figures[size] = _time_requests(server, eyes, requests)
    return figures


def fill(database: Database, eyes: range, rulebook: Rulebook, sample: Assessment) -> None:
    """Each result has the sample's own maps, so that rows are as large as real ones."""
    kinds, dice = _kinds(rulebook, sample), random.Random(eyes.start)
    maps = _stored("results", "maps", sample.maps)
    with database.writing() as session:
        if database.engine.dialect.name == "sqlite":
            session.execute(text("PRAGMA cache_size=-400000"))
    for start in range(0, len(eyes), _EYES_A_BATCH):
        rows: Rows = defaultdict(list)
        for number in eyes[start : start + _EYES_A_BATCH]:
            for name, row in _eye(number, kinds, rulebook, maps, dice):
                rows[name].append(row)
        with database.writing() as session:
            for real in Base.metadata.sorted_tables:
                if real.name in rows:
                    plain = [
                        column(c.name, Text if isinstance(c.type, Frozen) else c.type)
                        for c in real.columns
                    ]
                    session.connection().execute(insert(table(real.name, *plain)), rows[real.name])
    if database.engine.dialect.name == "postgresql":
        # Autovacuum would have, long before a real database grew this much.
        with database.writing() as session:
            session.execute(text("ANALYZE"))


def _screen_sample(settings: Settings) -> tuple[Rulebook, Assessment]:
    with closing(Examiner(settings)) as examiner:
        outcome = examiner.examine(Upload("sample", lambda: SAMPLE_IMAGE.open("rb")))
    if not isinstance(outcome, Examined):
        raise outcome
    return examiner.rulebook, outcome.assessment


_PRIORITIES = {rank.recommendation: rank.priority for rank in RANKS.values() if not rank.needs}


def _kinds(rulebook: Rulebook, sample: Assessment) -> list[Kind]:
    def scoring(probability: float) -> Assessment:
        graded, plain = (1 - probability, 0, probability, 0), (1 - probability, probability)
        scores: dict[str, tuple[float, ...]] = {
            name: graded if disease.rule.grade_thresholds else plain
            for name, disease in rulebook.diseases.items()
        }
        return Assessment(sample.camera, Quality(0.01, True), Anatomy(), scores)

    lowest = min(rule.threshold for rule in rulebook.rules(DEFAULT_SITE, sample.camera).values())
    healthy, doubtful, diseased = scoring(0.0), scoring(min(1, lowest * 1.01)), scoring(0.999)
    poor = replace(healthy, quality=Quality(0.99, False), scores=None)
    shares = {0.75: (healthy, healthy), 0.15: (diseased, diseased)}
    shares |= {0.06: (healthy, doubtful), 0.04: (poor, poor)}
    return [
        Kind(share, images, judge(images, None, rulebook, DEFAULT_SITE))
        for share, images in shares.items()
    ]


def _eye(
    number: int, kinds: list[Kind], rulebook: Rulebook, maps: str, dice: random.Random
) -> Iterator[tuple[str, dict[str, Any]]]:
    site, bundle_id, moment = DEFAULT_SITE, rulebook.bundle_id, now()
    side, eye_id = list(Side)[number % 2], _eye_id(number)
    yield _row(
        "eyes",
        id=number + 1,
        site=site,
        eye_id=eye_id,
        patient_id=eye_id[:-2],
        laterality=side,
        eye_key=eye_id.casefold(),
        patient_key=eye_id[:-2].casefold(),
    )
    # A patient's two eyes share their days.
    latest = moment.date() - dt.timedelta(1 + random.Random(number // 2).randrange(_DAYS_APART))
    for year, kind in enumerate(dice.choices(kinds, [k.share for k in kinds], k=VISITS_AN_EYE)):
        visit_id, verdict = number * VISITS_AN_EYE + year + 1, kind.verdict
        ids = [image_id_of(site, f"{visit_id}.{n}") for n in range(IMAGES_A_VISIT)]
        final = verdict.recommendation
        state = conclude(verdict, None, ()).state
        if dice.random() < REVIEWED_SHARE:
            final = final if final is Recommendation.REFER else Recommendation.NO_REFERRAL
            state = State.REVIEWED
            label = Label.PRESENT if final is Recommendation.REFER else Label.ABSENT
            grade = Grade(dict.fromkeys(rulebook.diseases, label), dict.fromkeys(ids, True))
            if dice.random() < BLIND_SHARE:
                yield _row(
                    "blind_grades",
                    id=visit_id,
                    site=site,
                    visit_id=visit_id,
                    grade=_stored("blind_grades", "grade", grade),
                    machine=_stored("blind_grades", "machine", grade.findings),
                    grader="b",
                    created_at=moment,
                )
            yield _row(
                "reviews",
                visit_id=visit_id,
                number=1,
                grade=_stored("reviews", "grade", grade),
                laterality=side,
                recommendation=final,
                note="",
                reviewer="a",
                created_at=moment,
            )
        day = latest - dt.timedelta(year * _DAYS_APART)
        yield _counted(visit_id, day, final, state, dice)
        yield _row(
            "visits",
            id=visit_id,
            site=site,
            eye_pk=number + 1,
            date=day,
            around=_AROUND,
            bundle_id=bundle_id,
            revision=1,
            recommendation=final,
            priority=_PRIORITIES[final],
            state=state,
            lot=dice.randrange(LOTS),
            changed_at=moment,
        )
        for image_id, assessment in zip(ids, kind.images, strict=True):
            yield _row(
                "images",
                id=image_id,
                site=site,
                visit_id=visit_id,
                file=f"{image_id}.jpg",
                sha256=dice.randbytes(32).hex(),
                media_type="image/jpeg",
                width=4000,
                height=4000,
                station="room 1",
                received_at=moment,
            )
            yield _row(
                "results",
                image_id=image_id,
                bundle_id=bundle_id,
                created_at=moment,
                maps=maps,
                assessment=_stored("results", "assessment", assessment),
            )


def _counted(
    visit_id: int, day: dt.date, outcome: Recommendation, state: State, dice: random.Random
) -> tuple[str, dict[str, Any]]:
    who, reviewed = dice.randrange(PHOTOGRAPHERS), int(state.reviewed)
    counts = Counts(
        images=IMAGES_A_VISIT,
        visits=1,
        referrals=int(outcome is Recommendation.REFER),
        final=reviewed,
        compared_with_models=reviewed,
        agreed_with_models=reviewed,
    )
    minutes = round(float(f"{dice.lognormvariate(7, 1.5):.2g}"))
    return _row(
        "counts",
        **vars(counts),
        site=DEFAULT_SITE,
        date=day,
        visit_id=visit_id,
        part=0,
        month=f"{day:%Y-%m}",
        clinic=f"clinic {who % CLINICS}",
        station=f"room {who % (2 * CLINICS)}",
        photographer=f"photographer {who}",
        review_number=1 if reviewed else None,
        minutes_to_final=minutes if reviewed else None,
    )


def _row(table_name: str, **values: object) -> tuple[str, dict[str, Any]]:
    return table_name, values


def _eye_id(number: int) -> str:
    return f"P{number // 2}-{'LR'[number % 2]}"


def _stored(table_name: str, column_name: str, value: object) -> str:
    kind: Any = Base.metadata.tables[table_name].c[column_name].type
    return str(kind.process_bind_param(value, None))


_AROUND = _stored("visits", "around", Surroundings(fellow_eye=FellowEye.NOT_REFERRED))


def _time_requests(server: Server, eyes: int, requests: int) -> dict[str, float]:
    dice, today = random.Random(0), now().date()

    def eye() -> str:
        return _eye_id(dice.randrange(eyes))

    def day() -> dt.date:
        return today - dt.timedelta(dice.randrange(60, VISITS_AN_EYE * _DAYS_APART))

    filters = {
        "open": dict,
        "reviewed": lambda: {"show": "reviewed"},
        "all": lambda: {"show": "all"},
        "one recommendation": lambda: {"recommendation": dice.choice(list(Recommendation))},
        "from a date": lambda: {"show": "all", "since": day()},
        "one day": lambda: {"show": "all", **dict.fromkeys(("since", "until"), day())},
        "no match": lambda: {"show": "all", "until": "1990-01-01"},
        "a deep page": lambda: {"after": f"25_{day()}_0"},
        "a whole id": lambda: {"search": eye()},
        "the start of an id": lambda: {"search": eye()[:2]},
    }
    paths = {
        "report": lambda: f"/v1/eyes/{eye()}/report",
        "patient's report": lambda: f"/v1/patients/{eye()[:-2]}/report",
    }
    for name, query in filters.items():
        for door, path in (("worklist", "/v1/worklist"), ("worklist page", "/worklist")):
            paths[f"{door}: {name}"] = lambda p=path, q=query: f"{p}?{urlencode(q())}"

    figures = {}
    for name, path_of in paths.items():
        figures[name] = _p95([server.get(path_of()) for _ in range(requests + 1)])
    year = urlencode({"since": today - dt.timedelta(_DAYS_APART), "until": today})
    for by in Grouping:
        times = range(min(requests, _FIGURES_REQUESTS) + 1)
        seconds = [server.get(f"/v1/figures?{year}&by={by}") for _ in times]
        figures[f"a year's figures: by {by}"] = _p95(seconds)
    # A page's first reader also numbers its changes, which is a write.
    for name in ("feed: a new page", "feed: a page read before"):
        figures[name] = _p95(list(_follow_feed(server, requests + 1)))
    return figures


def _follow_feed(server: Server, pages: int) -> Iterator[float]:
    cursor = ""
    for _ in range(pages):
        start = time.perf_counter()
        answer = server.web.get("/v1/changes", params={"after": cursor}).raise_for_status()
        yield time.perf_counter() - start
        cursor = answer.json()["next"]


def _p95(seconds: Sequence[float]) -> float:
    """In milliseconds, without the first request, which compiles its queries and its template."""
    return round(float(np.percentile(seconds[1:], 95)) * 1000, 1)


def record_rows(figures: dict[int, dict[str, float]]) -> list[list[str]]:
    """Of each kind of request, the one that is slowest in the larger database."""
    few, many = figures.values()
    rows = [
        ["p95 in ms, with this many images stored", *(f"{size:,}" for size in figures), "ratio"]
    ]
    for door in ("report", "patient", "worklist:", "worklist page:", "feed", "a year"):
        name = max((name for name in many if name.startswith(door)), key=many.__getitem__)
        rows.append([name, f"{few[name]}", f"{many[name]}", f"{many[name] / few[name]:.1f}"])
    return rows
