"""Records with something in every table, and a way to compare two sets of them."""

from sqlalchemy import select

from app.records.images.imports import note_import
from app.records.schema import TABLES
from app.records.tables import VisitRow
from app.records.visits.reports import report_with_history
from tests.clinician import Clinician, first_image
from tests.dicoms import optos
from tests.pictures import picture


def make_history(clinic, patient, seed=0, site="default"):
    """Two eyes and two visits, with a blind grade, a review, a withdrawal and an import."""
    named = {"PatientID": patient, "PatientName": f"Family{patient}^Given"}
    [*_, last] = receipts = [
        clinic.screen(
            (f"scan-of-{patient}.dcm", optos(picture(seed + n, glaucoma=0.9), **named, **traits)),
            site=site,
            captured_at=day,
        )
        for n, (day, traits) in enumerate(
            [
                ("2025-03-25", {}),
                ("2026-03-25", {"ImageLaterality": "R"}),
                *[("2026-03-25", {})] * 2,
            ]
        )
    ]
    doctor = Clinician(clinic, site)
    assert doctor.post(f"/v1/grading/{doctor.next_case()['case_id']}/skip", {}).is_success
    assert doctor.grade(doctor.next_case()).is_success
    assert doctor.post(f"{first_image(last)}/withdraw", {"reason": f"not {patient}"}).is_success
    assert doctor.review(f"{patient}-L", "refer", note=f"note on {patient}").is_success
    note_import(clinic.database, f"{site} {seed}", last["images"][0]["image_id"])
    return receipts


def every_report(database):
    """By site, eye and day."""
    with database.reading() as session:
        return {
            (visit.site, visit.eye.eye_id, str(visit.date)): report_with_history(session, visit)
            for visit in session.scalars(select(VisitRow)).all()
        }


def every_row(database):
    with database.reading() as session:
        return {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in TABLES.tables.items()
        }
