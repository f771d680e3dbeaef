"""The public sets' layouts, with made-up rows and pictures."""

import pytest

from tests.pictures import photograph
from tests.tables import lab
from training.data.public import read_public

ODIR = "ID,Left-Fundus,Right-Fundus,Left-Diagnostic Keywords,Right-Diagnostic Keywords,Glaucoma\n"
NAMES = ("diabetic_retinopathy", "macular_edema", "glaucoma", "other_abnormality")


def prepared(name, folder, files):
    for seed, file in enumerate(files):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(photograph(seed))
    lab("prepare", name, folder, "--out", folder / "out.csv")
    return read_public(folder / "out.csv", folder).images


@pytest.mark.parametrize(
    ("keywords", "grade", "labels"),
    [
        ("normal fundus", "none", "0000"),
        ("lens dust，normal fundus", "none", "0000"),
        ("cataract", "none", "000?"),
        ("glaucoma，mild nonproliferative retinopathy", "mild", "1010"),
        ("suspected glaucoma", "none", "00??"),
        ('"drusen,moderate non proliferative retinopathy"', "moderate", "1?01"),
        ("severe proliferative diabetic retinopathy", "proliferative", "1?00"),
        ("hypertensive retinopathy", None, "??01"),
    ],
)
def test_odir_is_labelled_by_each_eyes_own_keywords(tmp_path, keywords, grade, labels):
    row = f"90005,a_left.jpg,a_right.jpg,{keywords},glaucoma,1\n"
    (tmp_path / "full_df.csv").write_text(ODIR + 2 * row, encoding="utf-8")
    (image,) = prepared("odir", tmp_path, ["preprocessed_images/a_left.jpg"])
    code = {"absent": "0", "present": "1", None: "?"}
    assert "".join(code[image.labels.get(name)] for name in NAMES) == labels
    assert image.grades.get(NAMES[0]) == (grade and (grade, grade))
    assert (image.person, image.eye, image.split) == ("odir-90005", "odir-a_left", "test")


def test_tvhl_groups_an_eyes_images_and_keeps_an_unknown_grade_unknown(tmp_path):
    rows = ["9001_OD_f_1,1,-", "9001_od_f_2,1,-", "9002_OI_f_1,0,NPDR", "9010_OI_f_1,0,-"]
    (tmp_path / "EYE FUNDUS.csv").write_text("\n".join(["Name,DME,DR", *rows]))
    images = prepared("tvhl", tmp_path, [f"EYE FUNDUS/EYE FUNDUS1/{r[:11]}.jpg" for r in rows])
    assert [(i.eye, i.split, i.grades.get(NAMES[0])) for i in images] == [
        *[("tvhl-9001-OD", "validation", ("mild", "proliferative"))] * 2,
        ("tvhl-9002-OI", "train", ("mild", "severe")),
        ("tvhl-9010-OI", "test", None),
    ]


@pytest.mark.parametrize(
    ("name", "header", "cause"),
    [("odri", "", "one of: odir"), ("tvhl", "", "no /"), ("odir", "a,b\n1,2", "not laid out")],
)
def test_an_unknown_set_or_another_layout_is_named(tmp_path, name, header, cause):
    (tmp_path / "full_df.csv").write_text(header)
    assert cause in lab("prepare", name, tmp_path, "--out", tmp_path / "t.csv", status=1).stderr
