import struct
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import get_frame

from app.imaging.decode import declared_pixels, read
from app.sample import SAMPLE_IMAGE
from app.screening.refusal import Refusal
from tests.dicoms import as_bytes, exact_forms, lossless_jpeg, near_forms, optos, parse, wrap
from tests.pictures import encode

PLAIN = Image.open(SAMPLE_IMAGE).resize((400, 301))
EXACT, NEAR = exact_forms(PLAIN), near_forms(PLAIN)
FORMS = EXACT | NEAR
NATIVE = uid.ExplicitVRLittleEndian


def fingerprint(content):
    return read(content)[1].fingerprint


def refusal(content):
    with pytest.raises(Refusal) as refused:
        read(content)
    return refused.value.code


@pytest.mark.parametrize("form", EXACT)
def test_lossless_dicom_is_the_same_picture_as_a_png(form):
    assert fingerprint(EXACT[form]) == fingerprint(encode(PLAIN, "PNG"))


@pytest.mark.parametrize("form", NEAR)
def test_colours_are_converted_once(form):
    pixels = np.asarray(read(NEAR[form])[0].pixels, float)
    assert np.abs(pixels - np.asarray(PLAIN)).mean() < 2


def test_a_wrapped_jpeg_is_the_same_picture_as_a_bare_one():
    assert fingerprint(NEAR["baseline"]) == fingerprint(encode(PLAIN))
    assert fingerprint(lossless_jpeg(PLAIN)) == fingerprint(EXACT["optos"])


def test_a_file_with_no_preamble_is_read():
    bare = BytesIO()
    Dataset(parse(EXACT["implicit"])).save_as(bare, implicit_vr=True, little_endian=True)
    for content in (EXACT["optos"][132:], bare.getvalue()):
        assert fingerprint(content) == fingerprint(EXACT["optos"])


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_anywhere_is_refused(form):
    for length in (140, 400, 700, 1000, len(FORMS[form]) // 2, len(FORMS[form]) - 100):
        assert refusal(FORMS[form][:length]) == "truncated_image", length


@pytest.mark.parametrize(
    "form", ["optos", "16-bit lossless", "baseline", "jpeg-ls", "jpeg 2000", "rle"]
)
def test_a_cut_frame_in_a_whole_file_is_refused(form):
    whole = parse(FORMS[form])
    frame, syntax = get_frame(whole.PixelData, 0), whole.file_meta.TransferSyntaxUID
    for share in (0.3, 0.7, 0.99):
        cut = frame[: int(share * len(frame))] + b"\xff\xd9"
        assert refusal(wrap(cut, PLAIN.size, syntax, whole.BitsStored)) == "truncated_image"


@pytest.mark.parametrize("kind", ["noise", "grey", "black"])
@pytest.mark.parametrize("predictor", [1, 4, 7])
def test_a_lossless_frame_is_exact_and_a_cut_one_is_refused(kind, predictor):
    """Mid-grey is also what libjpeg paints where data is missing."""
    samples = np.random.default_rng(predictor).integers(0, 256, (7, 9, 3), np.uint8)
    samples[3:] = {"noise": samples[3:], "grey": 128, "black": 0}[kind]
    spaces = {"colorspace": "RGB", "outcolorspace": "RGB"}
    frame = bytes(imagecodecs.jpeg8_encode(samples, lossless=True, predictor=predictor, **spaces))
    assert np.array_equal(read(wrap(frame, (9, 7), uid.JPEGLossless))[0].pixels, samples)
    # `decode_whole` stands in for the last eight bytes, which libjpeg reads ahead.
    for length in range(frame.index(b"\xff\xda") + 14, len(frame) - 11):
        cut = frame[:length] + b"\xff\xd9"
        assert refusal(wrap(cut, (9, 7), uid.JPEGLossless)) == "truncated_image", length


@pytest.mark.parametrize("form", ["optos", "planar"])
def test_a_large_dicom_is_reduced_as_its_png_is(form):
    large = PLAIN.resize((3001, 301))
    planes = np.asarray(large).transpose(2, 0, 1).tobytes()
    content = (
        optos(large) if form == "optos" else wrap(planes, large.size, NATIVE, PlanarConfiguration=1)
    )
    (picture, facts), (expected, known) = (
        read(content),
        read(encode(large, "PNG", compress_level=1)),
    )
    assert picture == expected and facts.fingerprint == known.fingerprint


def test_run_length_offsets_never_lead_the_decoder_out_of_the_frame(monkeypatch):
    """Whether such a read ends the process depends on what lies there, so the call is watched."""
    frame, decode, given = (
        get_frame(parse(FORMS["rle"]).PixelData, 0),
        imagecodecs.dicomrle_decode,
        [],
    )
    monkeypatch.setattr(
        imagecodecs, "dicomrle_decode", lambda *a, **k: given.append(a) or decode(*a, **k)
    )
    far = [frame[:at] + struct.pack("<I", 2**31) + frame[at + 4 :] for at in (8, 12)]
    for damaged in (frame[:66], frame[: len(frame) // 2], *far):
        assert refusal(wrap(damaged, PLAIN.size, uid.RLELossless, 8)) == "truncated_image"
    assert not given
    assert fingerprint(FORMS["rle"]) == fingerprint(encode(PLAIN, "PNG"))
    assert given


def pydicoms(name):
    return Path(get_testdata_file(name, download=False)).read_bytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        *("SC_rgb_small_odd.dcm", "SC_rgb_small_odd_big_endian.dcm", "ExplVR_BigEnd.dcm"),
        *("SC_rgb_jpeg.dcm", "SC_jpeg_no_color_transform.dcm", "SC_rgb_dcmtk_+eb+cy+np.dcm"),
        *("SC_ybr_full_422_uncompressed.dcm", "SC_rgb_rle.dcm", "examples_rgb_color.dcm"),
    ],
)
def test_the_pixels_are_pydicoms(name):
    content = pydicoms(name)
    assert np.array_equal(read(content)[0].pixels, parse(content).pixel_array)


def endless_header():
    items = struct.pack("<HHI", 0xFFFE, 0xE000, 0) * 500_000
    content = EXACT["optos"]
    at = content.index(b"\x10\0\x10\0PN")
    return content[:at] + b"\x08\0\x40\x11SQ\0\0\xff\xff\xff\xff" + items + content[at:]


def document(kind=uid.EncapsulatedPDFStorage):
    dataset = parse(optos(SOPClassUID=kind))
    del dataset.Rows, dataset.PixelData
    return as_bytes(dataset)


REFUSED = {
    "frames": ("several_pages", lambda: optos(NumberOfFrames=100_000)),
    "huge": ("too_many_pixels", lambda: optos(Rows=60_000, Columns=60_000)),
    "another size": ("truncated_image", lambda: optos(Rows=100)),
    "hidden frames": ("truncated_image", lambda: wrap(PLAIN.tobytes() * 2, PLAIN.size, NATIVE)),
    "endless header": ("file_too_large", endless_header),
    "both eyes": ("both_eyes", lambda: optos(ImageLaterality="B")),
    "two sides": ("both_eyes", lambda: optos(Laterality="R")),
    "angiogram": ("not_a_retina", lambda: optos(ImageType=r"ORIGINAL\PRIMARY\\OPTOMAPPLUS FA")),
    "red-free": ("not_a_retina", lambda: optos(ImageType=r"ORIGINAL\PRIMARY\\REDFREE")),
    "grey": ("not_a_retina", lambda: optos(PhotometricInterpretation="MONOCHROME2")),
    "document": ("not_an_image", document),
    "directory": ("not_an_image", lambda: pydicoms("DICOMDIR")),
    "private class": ("not_an_image", lambda: document("2.25.9")),
    "two samples": (
        "unsupported_encoding",
        lambda: wrap(PLAIN.convert("LA").tobytes(), PLAIN.size, NATIVE, SamplesPerPixel=2),
    ),
    "video": ("unsupported_encoding", lambda: wrap(b"00", PLAIN.size, uid.MPEG2MPML)),
    "deflated": (
        "unsupported_encoding",
        lambda: wrap(PLAIN.tobytes(), PLAIN.size, uid.DeflatedExplicitVRLittleEndian),
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_cause(case):
    code, make = REFUSED[case]
    assert refusal(make()) == code


def test_the_header_tells_what_decoding_will_take():
    assert declared_pixels(BytesIO(optos(Rows=5000, Columns=6000))) == 30_000_000
    assert declared_pixels(BytesIO(encode(PLAIN))) == 400 * 301
