import struct
import zlib
from datetime import datetime, timedelta, timezone
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from app.imaging.decode import decode, read
from app.sample import SAMPLE_IMAGE
from app.screening.refusal import Refusal
from tests.pictures import encode, picture
from tests.tiffs import tiff

PLAIN = Image.open(SAMPLE_IMAGE).resize((400, 300))
JPEGS = {
    "baseline": encode(PLAIN),
    "progressive": encode(PLAIN, progressive=True),
    "restarts": encode(PLAIN, restart_marker_rows=1),
    "optimised": encode(PLAIN, optimize=True, subsampling=0),
}


def difference(content, expected=PLAIN):
    return np.abs(np.asarray(decode(content).pixels, float) - np.asarray(expected)).mean()


def fingerprint(content):
    return read(content)[1].fingerprint


def refusal(content, **limits):
    with pytest.raises(Refusal) as refused:
        read(content, **limits)
    return refused.value.code


def png(width, height, depth, rows):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def exif_of(**tags):
    exif = Image.Exif()
    for name, value in tags.items():
        (exif if name in ("Orientation", "DateTime") else exif.get_ifd(IFD.Exif))[Base[name]] = (
            value
        )
    return exif


FORMS = JPEGS | {
    "rgba": encode(PLAIN.convert("RGBA"), "PNG"),
    "palette": encode(PLAIN.quantize(), "PNG"),
    "cmyk jpeg": encode(PLAIN.convert("CMYK")),
    "cmyk tiff": encode(PLAIN.convert("CMYK"), "TIFF"),
    "lzw tiff": encode(PLAIN, "TIFF", compression="tiff_lzw"),
    "thumbnail": encode(PLAIN, "TIFF", save_all=True, append_images=[PLAIN.reduce(4)]),
    "mpo": encode(PLAIN, "MPO", quality=95, save_all=True, append_images=[picture()]),
    "bmp": encode(PLAIN, "BMP"),
    "webp": encode(PLAIN, "WEBP", quality=95),
    "trailer": JPEGS["baseline"] + b"a vendor's trailer \xff\xda\xff\xd9",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_picture(form):
    assert difference(FORMS[form]) < 2


def test_sixteen_bits_give_the_same_picture_as_eight():
    deep = (np.asarray(PLAIN).astype(np.uint16) * 257).astype(">u2")
    assert fingerprint(png(*PLAIN.size, 16, map(np.ndarray.tobytes, deep))) == fingerprint(
        FORMS["bmp"]
    )
    grey = Image.fromarray(deep[..., 0].astype(np.uint16))
    for kind in ("PNG", "TIFF"):
        assert difference(encode(grey, kind), PLAIN.getchannel("R").convert("RGB")) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(kind, orientation):
    exif = exif_of(Orientation=orientation)
    expected = ImageOps.exif_transpose(Image.open(BytesIO(encode(PLAIN, "PNG", exif=exif))))
    content = encode(PLAIN, kind, exif=exif, lossless=True)
    assert decode(content).size == expected.size
    assert difference(content, expected) < 2


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
@pytest.mark.parametrize(
    ("width", "working"), [(2999, 2999), (3001, 1501), (4000, 2000), (6000, 1500)]
)
def test_large_images_are_halved_down_to_working_scale(kind, width, working):
    decoded = decode(encode(picture(size=(width, 300)), kind))
    assert (decoded.size, decoded.pixels.width) == ((width, 300), working)


@pytest.mark.parametrize("form", JPEGS)
@pytest.mark.parametrize(
    "ending", [b"", b"\xff\xd9", bytes(99_999)], ids=["none", "marker", "zeros"]
)
def test_a_jpeg_cut_anywhere_is_refused(form, ending):
    whole = JPEGS[form]
    for share in (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99):
        assert refusal(whole[: int(share * len(whole))] + ending) == "truncated_image", share


def test_a_progressive_jpeg_cut_between_scans_is_refused():
    whole = JPEGS["progressive"]
    assert refusal(whole[: whole.rindex(b"\xff\xda")] + b"\xff\xd9") == "truncated_image"


@pytest.mark.parametrize("form", ["rgba", "cmyk tiff", "lzw tiff", "bmp", "webp"])
def test_other_formats_cut_short_are_refused(form):
    assert refusal(FORMS[form][: len(FORMS[form]) // 2]) == "truncated_image"


def test_a_png_whose_pixel_data_stops_early_is_refused():
    rows = [row.tobytes() for row in np.asarray(PLAIN)]
    assert refusal(png(*PLAIN.size, 8, rows[:150])) == "truncated_image"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b"%PDF-1.7 no image", "not_an_image"),
        (png(60_000, 60_000, 8, []), "too_many_pixels"),
        (png(1, 1_000_000, 8, []), "too_many_pixels"),
        (encode(PLAIN, "TIFF", save_all=True, append_images=[PLAIN]), "several_pages"),
    ],
    ids=["empty", "pdf", "huge", "tall", "pages"],
)
def test_refusals_name_the_cause(content, code):
    assert refusal(content) == code


UNSUPPORTED = {
    "12 bits": lambda rgb: imagecodecs.jpeg8_encode(rgb.astype(np.uint16), bitspersample=12),
    "JPEG-LS": imagecodecs.jpegls_encode,
    "3 samples of 32 bits": lambda rgb: tiff(rgb.astype(np.float32)),
    "compression 34712": lambda rgb: tiff(rgb, compression="jpeg2000"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", UNSUPPORTED)
def test_a_whole_file_of_an_unsupported_kind_is_not_called_damaged(kind):
    content = bytes(UNSUPPORTED[kind](np.asarray(PLAIN)))
    with pytest.raises(Refusal, match=kind) as refused:
        read(content)
    assert refused.value.code == "unsupported_encoding"
    assert refusal(content[: len(content) // 2]) == "truncated_image"


def test_the_pixel_limit_is_exact():
    assert read(JPEGS["baseline"], max_pixels=120_000)[0].size == (400, 300)
    assert refusal(JPEGS["baseline"], max_pixels=119_999) == "too_many_pixels"


def test_the_same_scan_in_another_wrapper_is_the_same_picture():
    rewrapped = encode(PLAIN, comment="edited", exif=exif_of(DateTime="2026:01:01 10:00:00"))
    same = [JPEGS["baseline"], rewrapped, FORMS["trailer"], FORMS["mpo"]]
    assert len({*map(fingerprint, same)}) == 1
    assert fingerprint(encode(PLAIN, quality=90)) != fingerprint(rewrapped)


def test_the_same_upright_pixels_are_the_same_picture():
    turned = encode(PLAIN.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif_of(Orientation=6))
    assert len({*map(fingerprint, [turned, FORMS["rgba"], FORMS["lzw tiff"], FORMS["bmp"]])}) == 1
    changed = PLAIN.copy()
    changed.putpixel((399, 299), (9, 9, 9))
    assert fingerprint(encode(changed, "PNG")) != fingerprint(turned)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, None),
        ({"DateTime": "2026:04:01 12:00:00"}, None),
        ({"DateTimeOriginal": "0000:00:00 00:00:00"}, None),
        (
            {"DateTimeOriginal": "2026:03:25 09:30:00", "DateTime": "2026:04:01 12:00:00"},
            datetime(2026, 3, 25, 9, 30),
        ),
        (
            {"DateTimeOriginal": "2026:03:25 09:30:00", "OffsetTimeOriginal": "+10:00"},
            datetime(2026, 3, 25, 9, 30, tzinfo=timezone(timedelta(hours=10))),
        ),
    ],
)
def test_the_time_inside_the_file(tags, expected):
    assert read(encode(PLAIN, exif=exif_of(**tags)))[1].times.captured == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_decoded_or_refused(form, at, damage):
    content = FORMS[form][:at] + damage + FORMS[form][at + len(damage) :]
    try:
        assert read(content, max_pixels=10**6)[0].pixels.mode == "RGB"
    except Refusal as refused:
        assert refused.code in (
            "truncated_image",
            "not_an_image",
            "too_many_pixels",
            "several_pages",
            "unsupported_encoding",
        )


def test_real_exports_decode_and_their_cut_copies_do_not(test_data):
    for path in sorted((test_data / "optos" / "full").iterdir())[::4]:
        content = path.read_bytes()
        assert decode(content).size == Image.open(path).size
        assert refusal(content[:-2000] + b"\xff\xd9") == "truncated_image"
