import csv
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from app.exchange.coding import Coding
from app.exchange.labels import read_labels, read_predictions
from app.exchange.sheets import read_sheet
from app.exchange.spreadsheet import write_row
from app.screening.refusal import Refusal

CLEAN = """image,patient,eye,date,macular_edema,glaucoma
eyes/a.jpg,007,L,2026-03-25,0,suspicious
eyes/b.jpg,7,R,2026-03-25,1,
"""
MEANING = [
    ("a.jpg", "007-L", date(2026, 3, 25), {"macular_edema": "absent", "glaucoma": "suspicious"}),
    ("b.jpg", "7-R", date(2026, 3, 25), {"macular_edema": "present"}),
]
DISEASES = ("macular_edema", "glaucoma")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "eyes").mkdir()
    for name in "abc":
        (tmp_path / "eyes" / f"{name}.jpg").touch()
    return tmp_path / "labels.csv"


def meaning(path, text=None, columns=(), values=()):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    table = read_labels(path, DISEASES, Coding.parse(columns, values))
    return [(i.path.name, i.eye, i.date, i.labels) for i in table.images]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("macular_edema", "Macular Oedema").replace("patient", "Patient ID"),
        "Grades, March; by image\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(";1;", ";1,0;−100"),
        CLEAN.replace("eyes/", ".\\eyes\\"),
        CLEAN.replace("eyes/", "C:\\Users\\Ann\\Study\\eyes\\"),
        CLEAN.replace("2026-03-25", "25.03.2026").replace(",L,", ",OS,"),
        CLEAN.replace(",1,\n", ",1\n") + CLEAN.splitlines()[0],
    ],
)
def test_a_table_means_the_same_however_it_was_saved(path, text):
    assert meaning(path, text) == MEANING


def test_a_workbook_means_what_it_shows(path):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    sheet.append(["Grades"])
    sheet.append(CLEAN.splitlines()[0].split(","))
    sheet.append(["eyes/a.jpg", 7, "L", datetime(2026, 3, 25), 0, "suspicious"])
    sheet.append(["eyes/b.jpg", 7.0, "R", None, 1.0, -100])
    sheet["B3"].number_format = "000"
    sheet.merge_cells("D3:D4")
    book.save(path.with_suffix(".xlsx"))
    assert meaning(path.with_suffix(".xlsx")) == MEANING


def test_every_fault_is_reported_by_row(path):
    rows = [
        "eyes/gone.jpg,1,L,,0,0",
        "eyes/c.jpg,1,R,,2,0",
        "eyes/c.jpg,007,L,2026-03-25,1,",
        "eyes/c.jpg,,L,,0,0",
        "eyes/c.jpg,2,L,01/02/2026,0,0",
        "eyes/c.jpg,1.23E+11,L,,0,0",
    ]
    with pytest.raises(Refusal) as refusal:
        meaning(path, CLEAN + "\n".join(rows))
    causes = ["no image", "--map macular_edema:", "conflicts with row 2", "needs a patient"]
    lines = str(refusal.value).splitlines()[1:]
    for row, (cause, line) in enumerate(zip([*causes, "ambiguous", "rounded"], lines, strict=True)):
        assert f"row {row + 4}:" in line and cause in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("photo,glaucoma\na,1", "--column YOURS=image"),
        ("image,glaucoma\n", "no rows"),
        ("image,Glaucoma,glaucoma\na,1,0", "two columns"),
        ("image,glaucoma\na,b.jpg,0", "more cells"),
        ('image,notes,glaucoma\neyes/a.jpg,"2 mm,1\neyes/b.jpg,,1', "stray quote"),
        ("image,eye,patient\neyes/a.jpg,1,p\neyes/b.jpg,1,q", "patient conflicts"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_unusable_table_names_the_cause(path, text, cause):
    with pytest.raises(Refusal, match=cause):
        meaning(path, text)


def test_an_eye_may_change_between_visits_and_a_prediction_within_one(path):
    assert len(meaning(path, CLEAN + "eyes/c.jpg,007,L,2026-09-25,1,")) == 3
    path.write_text(CLEAN + "elsewhere.jpg,007,L,2026-03-25,1,")
    assert len(read_predictions(path, DISEASES).images) == 3


def test_a_users_own_scale_must_be_mapped_whole(path):
    text, columns = "photo,GL\neyes/a.jpg,1\neyes/b.jpg,2", ["photo=image", "GL=glaucoma"]
    mapped = meaning(path, text, columns, ["GL:1=suspicious,2=present"])
    assert [labels["glaucoma"] for *_, labels in mapped] == ["suspicious", "present"]
    with pytest.raises(Refusal, match="row 2: glaucoma is '1'"):
        meaning(path, text, columns, ["glaucoma:2=present"])


@given(st.lists(st.text('ab0 ,;"=é', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_what_we_write_reads_back(tmp_path_factory, notes):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["image", "note"])
        for note in notes:
            write_row(file, ["a.jpg", note])
    assert [row.cells["note"] for row in read_sheet(path, "image").rows] == notes
