from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from app.imaging.colour import NOT_A_RETINA, require_colour
from app.imaging.decode import decode
from app.imaging.views import WholeView, see
from app.sample import SAMPLE_IMAGE
from app.screening.refusal import Refusal
from tests.pictures import encode, picture

VIEW = WholeView(256, 256, "pad")
RETINA = ImageOps.contain(Image.open(SAMPLE_IMAGE), (512, 512))


def complaint(image):
    try:
        require_colour(see(VIEW, image))
    except Refusal as refusal:
        assert refusal.code == NOT_A_RETINA
        return refusal.message.split()[3].strip(".,")
    return None


@pytest.mark.parametrize("colour", ["black", "white", "grey", "orange"])
@pytest.mark.parametrize("size", [(300, 300), (400, 200)])
def test_a_flat_frame_is_blank(colour, size):
    assert complaint(Image.new("RGB", size, colour)) == "blank"


def test_a_grey_image_is_refused_even_with_a_coloured_crosshair():
    grey = RETINA.convert("L").convert("RGB")
    assert complaint(grey) == "grey"
    for line in ((0, 256, 512, 256), (256, 0, 256, 512)):
        ImageDraw.Draw(grey).line(line, "lime", 3)
    assert complaint(Image.open(BytesIO(encode(grey, quality=75)))) == "grey"


@pytest.mark.parametrize(
    "gains", [(1, 1, 1), (1, 1, 0), (0.06, 0.06, 0.06), (4, 4, 4)], ids=lambda gains: str(gains)
)
def test_a_dark_glaring_or_two_laser_retina_is_left_to_the_gate(gains):
    pixels = (np.asarray(RETINA) * np.array(gains)).clip(0, 255).astype(np.uint8)
    assert complaint(Image.fromarray(pixels)) is None


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.5, 1, 0)], ids=["white light", "two lasers"])
def test_false_colour_is_refused_even_after_compression(gains):
    true = (np.asarray(RETINA) * np.array(gains)).astype(np.uint8)
    alone = [true * one for one in np.eye(3, dtype=np.uint8) if (true * one).any()]
    for false in (true[..., ::-1], *alone):
        assert complaint(Image.open(BytesIO(encode(Image.fromarray(false), quality=85)))) == "false"
    assert require_colour(true)


def test_a_bluish_veil_is_kept_and_gets_no_finding(clinic):
    veiled = np.array(picture()) // 2 + np.uint8([50, 130, 165])
    (image,) = clinic.screen(encode(Image.fromarray(veiled)), eye_id="e")["images"]
    assert (image["status"], image["findings"]) == ("ungradable", None)
    assert image["quality"]["poor_probability"] == 0.5


def test_real_angiograms_are_refused_and_real_photographs_are_not(test_data):
    for folder, expected in (("angiograms", "grey"), ("half", None)):
        files = sorted((test_data / "optos" / folder).iterdir())[:12]
        assert {complaint(decode(file.read_bytes()).pixels) for file in files} == {expected}
