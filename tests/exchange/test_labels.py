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


def graded(path, text, columns=(), values=()):
    path.write_text(text)
    diseases = (*DISEASES, "diabetic_retinopathy")
    return read_labels(path, diseases, Coding.parse(columns, values))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("patient,left_image,right_image,left_glaucoma,right_glaucoma", []),
        ("ID,Left-Fundus,Right-Fundus,Glaucoma (left eye),Glaucoma (right eye)", []),
        ("Patient ID,Left eye,Right eye,LE GL,RE GL", ["GL=glaucoma"]),
        ("MRN,a,b,GL OS,GL OD", ["MRN=patient", "a=left_image", "b=right_image", "GL=glaucoma"]),
        ("patient,L file,R file,l_x,r_y", ["l_x=glaucoma", "r_y=glaucoma"]),
    ],
)
def test_a_row_a_patient_gives_an_image_for_each_eye(path, header, columns):
    text = f"{header}\np,eyes/a,eyes/B.JPG,0,1\nq,,eyes/c,,0"
    assert meaning(path, text, columns) == [
        ("a.jpg", "p-L", None, {"glaucoma": "absent"}),
        ("b.jpg", "p-R", None, {"glaucoma": "present"}),
        ("c.jpg", "q-R", None, {"glaucoma": "absent"}),
    ]


def test_a_patients_positive_is_given_to_neither_eye(path):
    table = graded(path, "ID,Left-Fundus,Right-Fundus,Glaucoma\np,eyes/a,eyes/b,1\nq,eyes/c,,0")
    assert [image.labels for image in table.images] == [{}, {}, {"glaucoma": "absent"}]
    assert "given once for both eyes" in table.notes[0]


def test_a_name_without_its_extension_must_mean_one_file(path):
    (path.parent / "eyes" / "a.png").touch()
    with pytest.raises(Refusal, match="row 2: there is no image 'eyes/a'"):
        meaning(path, "image\neyes/a\neyes/b")


@pytest.mark.parametrize("side", ["Right eye", "RE", "O.D.", "right (OD)", "2"])
@pytest.mark.parametrize("column", ["eye", "side"])
def test_a_side_is_read_in_words_or_as_mapped(path, column, side):
    values = [f"{column}:1=left,2=right"] if side == "2" else []
    assert meaning(path, f"image,patient,{column}\neyes/a,p,{side}", (), values)[0][1] == "p-R"


@pytest.mark.parametrize(("eye", "cause"), [("Right eye", "Which column"), ("Both", "single eye")])
def test_a_side_is_never_taken_for_an_eyes_id(path, eye, cause):
    with pytest.raises(Refusal, match=cause):
        meaning(path, f"image,MRN,eye\neyes/a,1,{eye}")


@pytest.mark.parametrize(
    "rows",
    [
        [r"D:\archive\P002\R1.jpg,P002"],
        [r"D:\archive\x\R1.jpg,P002", "R1.jpg,P001"],
        [r"D:\archive\x\R1.jpg,P002", r"D:\archive\eyes\a.jpg,P003"],
    ],
)
def test_another_patients_file_never_stands_in_for_a_missing_one(path, rows):
    (path.parent / "R1.jpg").touch()
    with pytest.raises(Refusal, match=r"row 2: there is no image [^\n]*$"):
        meaning(path, "\n".join(["image,patient", *rows]))


@pytest.mark.parametrize(
    ("columns", "values", "cause"),
    [
        (["GL=glaucoma"], [], "the table has only"),
        (["note=glaucomma"], [], "reads only"),
        ([], ["GL:2=present"], "no such column"),
        ([], ["note:x=present"], "no such column"),
        ([], ["glaucoma:yes=present"], "none of those values"),
    ],
)
def test_an_option_with_no_effect_is_an_error(path, columns, values, cause):
    with pytest.raises(Refusal, match=cause):
        meaning(path, "image,glaucoma,note\neyes/a,1,x", columns, values)


@pytest.mark.parametrize(
    ("cell", "grade", "edema"),
    [
        ("0", ("none", "none"), None),
        ("Moderate", ("moderate", "moderate"), None),
        ("4.0", ("proliferative", "proliferative"), None),
        ("R2", ("moderate", "severe"), None),
        ("R1M0", ("mild", "mild"), "absent"),
        ("R3A M1", ("proliferative", "proliferative"), "present"),
        ("U", None, None),
    ],
)
def test_a_grade_gives_a_label_too(path, cell, grade, edema):
    table = graded(path, f"image,diabetic_retinopathy_grade\neyes/a,{cell}")
    (image,) = table.images
    label = grade and ("absent" if grade[0] == "none" else "present")
    assert image.grades.get("diabetic_retinopathy") == grade
    assert image.labels.get("diabetic_retinopathy") == label
    assert (image.labels.get("macular_edema"), bool(image.poor)) == (edema, cell == "U")
    assert "diabetic_retinopathy" in table.diseases


def test_a_grade_may_not_contradict_its_label(path):
    with pytest.raises(Refusal, match="grade contradicts"):
        graded(path, "image,diabetic_retinopathy,diabetic_retinopathy_grade\neyes/a,0,severe")
