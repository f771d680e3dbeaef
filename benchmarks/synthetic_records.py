"""Synthetic rows, written straight to the tables. No image files are written."""

import datetime as dt
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

from sqlalchemy import Text, column, insert, table, text

from app.pipeline.examiner import Examined, Examiner
from app.pipeline.submission import Upload
from app.records.columns import Frozen
from app.records.database import Database
from app.records.tables import LOTS, Base, now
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

VISITS_AN_EYE, IMAGES_A_VISIT = 3, 2
IMAGES_AN_EYE = VISITS_AN_EYE * IMAGES_A_VISIT
REVIEWED_SHARE, BLIND_SHARE = 0.7, 0.05
"""Of the visits, and of those that are reviewed."""
CLINICS, PHOTOGRAPHERS = 6, 24
MANY_VISITS, MANY_IMAGES = 40, 8
"""Of each eye of the first patient, and of each of those visits."""
BUSY_ROOM, QUIET_ROOM = "busy room", "quiet room"
_SENT_TODAY = {QUIET_ROOM: range(2, 4), BUSY_ROOM: range(4, 504)}
"""The eyes whose latest visit each station has sent today."""
_DAYS_APART = 365
_EYES_A_BATCH = 5000

Rows = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Kind:
    """A kind of visit."""

    share: float
    images: tuple[Assessment, ...]
    verdict: Verdict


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


def screen_sample(settings: Settings) -> tuple[Rulebook, Assessment]:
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
    side, eye_id = list(Side)[number % 2], eye_id_of(number)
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
    visits, images = (MANY_VISITS, MANY_IMAGES) if number < 2 else (VISITS_AN_EYE, IMAGES_A_VISIT)
    for year, kind in enumerate(dice.choices(kinds, [k.share for k in kinds], k=visits)):
        visit_id, verdict = number * MANY_VISITS + year + 1, kind.verdict
        ids = [image_id_of(site, f"{visit_id}.{n}") for n in range(images)]
        sender = next((name for name, eyes in _SENT_TODAY.items() if number in eyes), None)
        today = sender and not year
        final = verdict.recommendation
        state = conclude(verdict, None, ()).state
        if dice.random() < REVIEWED_SHARE and not today:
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
        day = moment.date() if today else latest - dt.timedelta(year * _DAYS_APART)
        counted = _counted(visit_id, day, final, state, dice)
        yield counted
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
            clinic=counted[1]["clinic"],
            last_image_number=images,
        )
        for place, (image_id, assessment) in enumerate(zip(ids, cycle(kind.images)), 1):
            yield _row(
                "images",
                id=image_id,
                site=site,
                visit_id=visit_id,
                number=place,
                file=f"{image_id}.jpg",
                sha256=dice.randbytes(32).hex(),
                media_type="image/jpeg",
                width=4000,
                height=4000,
                station=sender if today else "room 1",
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


def eye_id_of(number: int) -> str:
    return f"P{number // 2}-{'LR'[number % 2]}"


def _stored(table_name: str, column_name: str, value: object) -> str:
    kind: Any = Base.metadata.tables[table_name].c[column_name].type
    return str(kind.process_bind_param(value, None))


_AROUND = _stored("visits", "around", Surroundings(fellow_eye=FellowEye.NOT_REFERRED))
