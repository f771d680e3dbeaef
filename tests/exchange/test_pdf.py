from dataclasses import replace

import pytest

from app.exchange.pdf import report_pdf
from app.records.visits.reports import eye_report
from tests.paper import poppler, printed
from tests.pictures import photograph


def pdf_of(clinic, eye_id, notice="", **changes):
    with clinic.database.reading() as session:
        report = replace(eye_report(session, "default", eye_id), **changes)
        return report_pdf(session, clinic.service.gallery, "default", None, report, notice)


@pytest.mark.parametrize(
    "eye_id", ["Łukasz Nguyễn", "Ґудзь-Ёжик", "王小明", "視網膜", '#panic("x") *b* $x$ \\ "']
)
def test_an_id_prints_as_written(clinic, eye_id):
    clinic.screen(photograph(), eye_id=eye_id)
    assert eye_id in printed(pdf_of(clinic, eye_id))


def test_an_eye_id_alone_gives_the_patient_and_side_that_it_implies(clinic):
    clinic.screen(photograph(), eye_id="P17-L")
    text = printed(pdf_of(clinic, "P17-L"))
    assert "Left eye" in text and text.count("P17") > text.count("P17-L")


def test_a_character_that_no_font_has_is_spelt_out(clinic):
    clinic.screen(photograph(), eye_id="a😀")
    assert "a[U+1F600]" in printed(pdf_of(clinic, "a😀"))


def test_the_page_has_the_result_the_images_and_the_scope(clinic):
    clinic.screen(photograph(glaucoma=0.9), photograph(1, poor=True), eye_id="e")
    pdf = pdf_of(clinic, "e", "Result 2")
    text = printed(pdf)
    assert "Glaucoma Not reviewed Present" in text and "2. Poor" in text
    for words in ("Result 2", "Refer Preliminary", "not been validated", "not a certified"):
        assert words in text
    assert poppler("pdfimages", pdf, "-list", "-").count("jpeg") == 2


def test_many_images_and_long_ids_still_make_one_page(clinic):
    clinic.screen(*map(photograph, range(14)), eye_id="W" * 200, patient_id="眼" * 200)
    text = printed(pdf_of(clinic, "W" * 200))
    assert "12 of 14 shown" in text and text.count("眼") == 200 and "not a certified" in text


def test_a_visit_with_no_images_prints_as_a_withdrawal(clinic):
    clinic.screen(photograph(glaucoma=0.9), eye_id="e")
    text = printed(pdf_of(clinic, "e", images=()))
    assert "Withdrawn" in text and "Refer" not in text
