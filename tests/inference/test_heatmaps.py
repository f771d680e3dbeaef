import numpy as np
import pytest
from PIL import Image

from app.imaging.decode import decode
from app.imaging.picture import Picture
from app.inference.bundle import Bundle
from app.inference.heatmaps import heatmap
from app.inference.networks import Networks
from tests.pictures import DISEASES, encode, picture


def test_a_map_is_placed_in_full_size_pixels_and_may_overhang():
    halved = Picture(Image.new("RGB", (200, 150)), (400, 300))
    probabilities = np.array([[0, 0.5, 1], [0.2, 0.4, 0.999]], np.float32)
    placed = heatmap(probabilities, (-10.2, 20, 140.4, 120), halved)
    assert (placed.box, placed.rows, placed.columns) == ((-20, 40, 281, 240), 2, 3)
    assert list(placed.cells) == [0, 128, 255, 51, 102, 255]


@pytest.mark.parametrize("orientation", [1, 2])
def test_a_detectors_map_is_hot_where_the_upright_image_has_the_evidence(bundle, orientation):
    image, exif = picture(size=(3200, 400), glaucoma=0.9), Image.Exif()
    exif[Image.ExifTags.Base.Orientation] = orientation
    stored = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if orientation == 2 else image
    networks, decoded = Networks(Bundle.open(bundle), 1, "cpu"), decode(encode(stored, exif=exif))
    maps = networks.detect(decoded, networks.gate(decoded)).maps
    placed = maps["glaucoma"]
    assert maps.keys() == set(DISEASES) and decoded.reduction == 2
    assert placed.box == (0, 0, 3200, 400)
    cells = np.frombuffer(placed.cells, np.uint8).reshape(placed.rows, placed.columns) / 255
    assert cells[:, 8].mean() == pytest.approx(0.1, abs=0.02)
    assert cells[:, 40].mean() == pytest.approx(0.9, abs=0.02)
