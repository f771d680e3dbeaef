"""The shipped recipe for a few steps, on a few real images of each set."""

import pytest

from app.inference.bundle import Bundle
from app.inference.networks import Networks
from tests.tables import lab, settings
from training.data.public import SETS, read_public_sets
from training.data.splits import grouped

pytestmark = pytest.mark.trains


def few_of_each_kind(data, folder):
    def kind(image):
        positive = tuple(grade > 0 for grade in image.grades.values())
        return image.source, image.split, positive, image.clear_pole, not image.lesion_mask

    usable = [i for i in read_public_sets(data) if i.split != "test" and (i.quality or not i.marks)]
    usable += [i for i in read_public_sets(data) if i.split != "test" and i.source == "hygd"]
    chosen = {image.path for images in grouped(usable, kind).values() for image in images[:2]}
    for name in SETS:
        (folder / name).mkdir(parents=True)
        for part in (part for part in (data / name).iterdir() if part.is_dir()):
            (folder / name / part.name).symlink_to(part.resolve())
        header, *rows = (data / name / "labels.csv").read_text().splitlines()
        kept = [row for row in rows if data / name / row.partition(",")[0] in chosen]
        (folder / name / "labels.csv").write_text("\n".join([header, *kept]))
    return folder


def test_it_writes_a_bundle_that_loads_and_carries_what_quick_starts_from(test_data, tmp_path):
    tiny = {"gate.view.width": 64, "gate.view.height": 64, "gate.close_up.width": 64}
    tiny["pole.refinement.epochs"] = 1
    for part in ("gate", "pole", "disc"):
        steps = {"epochs": 1, "warmup_epochs": 0, "batches_per_epoch": 2, "batch_size": 12}
        tiny |= {f"{part}.{key}": value for key, value in (steps | {"pretrained": "false"}).items()}
    for part in ("pole", "disc"):
        tiny |= {f"{part}.view.width": 64, f"{part}.backbone": "test_convnext"}
    data, out = few_of_each_kind(test_data, tmp_path / "data"), tmp_path / "out"
    lab("train", "shipped", "--data", data, "--out", out, "--work", tmp_path, *settings(tiny))

    bundle = Bundle.open(out)
    Networks(bundle, threads=1).warm_up()
    assert list(bundle.manifest.diseases) == ["macular_edema", "diabetic_retinopathy", "glaucoma"]
    assert {"pole.safetensors", "disc.safetensors"} <= bundle.manifest.files.keys()
    assert not bundle.manifest.validations
