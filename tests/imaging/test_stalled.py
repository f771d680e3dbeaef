from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import uid

from app.imaging.decode import read
from app.imaging.renditions import rendition
from app.sample import SAMPLE_IMAGE
from app.screening.refusal import Refusal
from tests.dicoms import deepened, exact_forms, wrap
from tests.pictures import encode
from tests.tiffs import tiff

NATIVE = uid.ExplicitVRLittleEndian
RETINA = Image.open(SAMPLE_IMAGE).resize((640, 640))


def planes(image):
    return np.asarray(image).transpose(2, 0, 1)


WRITERS = {
    "dicom": lambda image: wrap(image.tobytes(), image.size, NATIVE),
    "deep dicom": lambda image: wrap(deepened(image, 12).tobytes(), image.size, NATIVE, 12),
    "planar dicom": lambda image: wrap(
        planes(image).tobytes(), image.size, NATIVE, PlanarConfiguration=1
    ),
    "bmp": lambda image: encode(image, "BMP"),
    "tiff": lambda image: encode(image, "TIFF"),
    "planar tiff": lambda image: tiff(planes(image), planarconfig="separate"),
    "tiled tiff": lambda image: tiff(np.asarray(image), tile=(64, 64)),
    "deflated tiff": lambda image: tiff(np.asarray(image), compression="zlib"),
    "lzw tiff": lambda image: tiff(np.asarray(image), compression="lzw"),
    "jpeg tiff": lambda image: tiff(np.asarray(image), compression="jpeg", rowsperstrip=9999),
    "png": lambda image: encode(image, "PNG", compress_level=0),
    "webp": lambda image: encode(image, "WEBP", quality=95, method=0),
}


def stalled(content, share=0.4):
    return content[: int((1 - share) * len(content))].ljust(len(content), b"\0")


def assert_refused(content):
    with pytest.raises(Refusal) as refused:
        read(content)
    assert refused.value.code == "truncated_image"


def two_lasers(image):
    return Image.fromarray(np.asarray(image) * np.array([1, 1, 0], np.uint8))


WHOLE = {
    "round field": RETINA,
    "no blue": two_lasers(RETINA),
    "off centre": ImageOps.expand(RETINA, (0, 0, 0, 300)),
    "padded crop": ImageOps.expand(RETINA.crop((0, 100, 640, 540)), (0, 100)),
    "narrow bands": ImageOps.expand(RETINA.crop((120, 120, 520, 520)), (0, 12, 0, 4)),
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("share", [0.1, 0.4, 0.8])
def test_a_copy_whose_tail_is_zeros_is_refused(form, share):
    assert_refused(stalled(WRITERS[form](RETINA), share))


def test_so_is_one_of_any_lossless_dicom():
    for content in exact_forms(RETINA.resize((200, 200))).values():
        assert_refused(stalled(content))


@pytest.mark.parametrize("picture", WHOLE)
def test_a_copy_that_stalled_between_two_rows_is_refused(picture):
    pixels = np.array(WHOLE[picture])
    pixels[len(pixels) // 2 :] = 0
    assert_refused(WRITERS["dicom"](Image.fromarray(pixels)))


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("picture", WHOLE)
def test_black_margins_are_no_stall(form, picture):
    assert read(WRITERS[form](WHOLE[picture]))[0].size == WHOLE[picture].size


def test_a_stalled_copy_that_is_on_record_can_still_be_seen():
    for form in ("dicom", "bmp"):
        assert rendition(BytesIO(stalled(WRITERS[form](RETINA))), 100).startswith(b"\xff\xd8")


@pytest.mark.parametrize("form", ["dicom", "bmp", "tiff"])
def test_real_optos_pictures_are_read_and_their_stalled_copies_are_not(test_data, form):
    for name in ("full/1611", "full/1624", "half/1630", "half/1648", "small/lpuwf_1"):
        content = WRITERS[form](image := Image.open(test_data / "optos" / f"{name}.jpg"))
        assert read(content)[0].size == image.size
        assert_refused(stalled(content))
