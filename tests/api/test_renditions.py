from concurrent.futures import ThreadPoolExecutor, wait
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from app.imaging.decode import decode, read_stored
from app.imaging.renditions import overlay, rendition
from app.pipeline import examiner
from app.screening.assessment import Heatmap
from tests.clinician import first_image
from tests.dicoms import exact_forms, lossless_jpeg, near_forms
from tests.pictures import encode, photograph, picture


def opened(content):
    return Image.open(BytesIO(content))


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_rendition_and_its_maps_are_upright_and_full_size(clinic, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = picture(size=(3000, 600), glaucoma=0.9).transpose(Image.Transpose.ROTATE_90)
    image = first_image(clinic.screen(encode(sideways, kind, exif=exif), eye_id="e"))
    for size, pixels in (("full", (3000, 600)), ("preview", (1200, 240))):
        shown = opened(clinic.get(f"{image}/rendition", size=size).content)
        layer = opened(clinic.get(f"{image}/maps/glaucoma", size=size).content)
        assert (shown.format, layer.format) == ("JPEG", "PNG")
        assert shown.size == layer.size == pixels and not shown.getexif()
        left, right = ((round(pixels[0] * share), 100) for share in (0.2, 0.85))
        assert shown.getpixel(left)[1] < 30 < 120 < shown.getpixel(right)[1]
        opacity = layer.convert("RGBA").getchannel("A")
        assert opacity.getpixel(left) < 20 < 120 < opacity.getpixel(right)
    assert clinic.get(f"{image}/maps/cataract").status_code == 404


def test_a_map_lies_on_its_box_even_past_the_edge():
    heatmap = Heatmap((-200, 200, 600, 600), 2, 4, bytes([0, 0, 255, 0, 0, 0, 0, 0]))
    layer = np.asarray(opened(overlay(heatmap, (1000, 800), None)).convert("RGBA"))
    rows, columns = np.nonzero((layer[..., 3] > 120) & (layer[..., 0] == 0))
    assert columns.mean() == pytest.approx(300, abs=5) and 200 < rows.mean() < 320
    assert not layer[:195, :, 3].any() and not layer[:, 605:, 3].any()


def test_the_obscured_area_is_drawn_on_the_picture():
    top_half = Heatmap((0, 0, 192, 144), 2, 1, bytes([255, 0]))
    drawn = opened(rendition(BytesIO(photograph(poor=True)), 1200, top_half))
    assert drawn.getpixel((96, 20))[2] > 120 > 20 > drawn.getpixel((96, 124))[2]


def test_a_station_sees_only_what_it_sent_itself(clinic):
    image = first_image(clinic.screen(photograph(), eye_id="e"))
    assert opened(clinic.get(f"{image}/feedback", "station").content).size == (192, 144)
    for other in (clinic.headers("station", name="room 2"), clinic.headers("station", "north")):
        assert clinic.client.get(f"{image}/feedback", headers=other).status_code == 404


def stored_forms():
    image = picture(size=(640, 480), glaucoma=0.9)
    exif = Image.Exif()
    exif[0x0112] = 6
    exports = {kind: encode(image, kind, exif=exif) for kind in ("JPEG", "PNG", "TIFF", "WEBP")}
    exports |= {mode: encode(image.convert(mode), "PNG", exif=exif) for mode in ("P", "RGBA")}
    exports |= {"progressive": encode(image, progressive=True), "BMP": encode(image, "BMP")}
    return exports | {"lossless": lossless_jpeg(image)} | exact_forms(image) | near_forms(image)


def test_people_see_the_pixels_that_the_models_saw():
    for name, content in stored_forms().items():
        screened, small = decode(content), read_stored(BytesIO(content), 70)
        whole = read_stored(BytesIO(content), None)
        assert whole.pixels.tobytes() == screened.pixels.tobytes(), name
        assert small.size == screened.size and max(small.pixels.size) == 80, name
        difference = np.asarray(small.pixels, int) - np.asarray(screened.pixels.reduce(8))
        assert np.abs(difference).mean() < 2, name


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}])
def test_a_tiff_is_read_from_the_store_at_any_size(clinic, options):
    image = first_image(clinic.screen(encode(picture(), "TIFF", **options), eye_id="e"))
    for size in ("full", "preview"):
        shown = np.asarray(opened(clinic.get(f"{image}/rendition", size=size).content), int)
        assert np.abs(shown - np.asarray(picture())).mean() < 2


@pytest.mark.parametrize("size", ["full", "preview"])
def test_a_comment_in_the_original_is_not_shown(clinic, size):
    image = first_image(clinic.screen(encode(picture(), comment="Jane Doe"), eye_id="e"))
    assert b"Jane Doe" not in clinic.get(f"{image}/rendition", size=size).content


def test_viewers_wait_for_a_large_upload_only_if_their_own_image_is_large(clinic, monkeypatch):
    monkeypatch.setattr(examiner, "_LARGE_PIXELS", 30_000)
    small, large = (
        first_image(clinic.screen(photograph(size=size, glaucoma=0.9), eye_id=f"{size}"))
        for size in ((192, 144), (384, 288))
    )
    with ThreadPoolExecutor() as pool:
        for path in ("rendition", "maps/glaucoma"):
            with clinic.service.examiner.turn_for(30_001):
                waiting = pool.submit(clinic.get, f"{large}/{path}")
                assert clinic.get(f"{small}/{path}").is_success
                assert wait([waiting], timeout=0.3).not_done
            assert waiting.result().is_success
