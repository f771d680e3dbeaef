"""A DICOM file's one frame: a JPEG file, or 8-bit RGB pixels."""

import re
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, convert_color_space

from app.imaging import jpeg, stalled
from app.imaging.colour import NOT_A_RETINA
from app.imaging.dicom_file import find_pixels, unsupported
from app.imaging.views import Pixels
from app.screening.header import Header
from app.screening.refusal import Refusal

_JPEG = (uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_NATIVE = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian)
TRANSFER_SYNTAXES = (
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEG2000Lossless, uid.JPEGLSLossless),
    *(uid.RLELossless, *_NATIVE),
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000, uid.JPEGLSNearLossless),
)

_COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT", "PALETTE COLOR")
_OTHER_MODES = {"AF", "FAF", "FA", "ICG", "ICGA", "REDFREE"}
_MAX_FRAGMENTS = 200_000
_STRIP_ROWS = 128


def require_photograph(dataset: Dataset, header: Header) -> None:
    """Refuse what the header alone rules out."""
    if "Rows" not in dataset:
        kind = uid.UID(dataset.file_meta.get("MediaStorageSOPClassUID") or header["SOPClassUID"])
        if "Image" in kind.keyword or not (kind.keyword or len(dataset)):
            raise ValueError("no image pixel module")
        what = f"it is {kind.name}" if kind.keyword else "it describes no pixels"
        raise Refusal("not_an_image", f"The DICOM file is not an image: {what}.")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise Refusal("several_pages", f"The DICOM file holds {frames} frames. Send one to a file.")
    modes = _OTHER_MODES.intersection(re.split(r"[\\ _]", header["ImageType"].upper()))
    if modes or _colour(dataset).startswith("MONOCHROME"):
        raise Refusal(
            NOT_A_RETINA,
            f"The DICOM header says that this image is {min(modes, default='grey')}. Only colour "
            "photographs of the retina can be screened, not angiograms or autofluorescence.",
        )
    header.side()
    if _syntax(dataset) not in TRANSFER_SYNTAXES:
        raise unsupported(_syntax(dataset))
    if _colour(dataset) not in _COLOURS:
        raise unsupported(_colour(dataset))
    if dataset.BitsAllocated not in (8, 16) or dataset.get("PixelRepresentation"):
        raise unsupported("signed, or neither 8 nor 16 bits")
    if (samples := dataset.get("SamplesPerPixel")) not in (None, _samples(dataset)):
        raise unsupported(f"{_colour(dataset)} with {samples} samples to a pixel")


def copies(dataset: Dataset) -> int:
    """The memory that decoding takes, in full-size 8-bit images."""
    if _syntax(dataset) in _JPEG_2000:
        return 4
    return 2 if dataset.BitsAllocated > 8 or _syntax(dataset) == uid.RLELossless else 1


class JpegFrame(NamedTuple):
    """With its layout, which takes a pass over the whole frame to read."""

    content: bytes
    layout: jpeg.Layout


def read_frame(content: bytes, dataset: Dataset) -> JpegFrame | Image.Image | Pixels:
    """A lossy 8-bit JPEG as it is, since its scan is what identifies it. Otherwise the pixels."""
    frame = _frame(content, dataset)
    if isinstance(frame, JpegFrame):
        return _as_rgb(jpeg.decode_lossless(*frame), dataset) if frame.layout.lossless else frame
    if isinstance(frame, np.ndarray) and _syntax(dataset) in _NATIVE and content.endswith(b"\0"):
        planar = dataset.get("PlanarConfiguration")
        planes = np.moveaxis(np.atleast_3d(frame), 2, 0) if planar else frame[np.newaxis]
        stalled.require_finished(planes.reshape(*planes.shape[:2], -1), dataset.BitsStored)
    return _as_rgb(frame, dataset)


def frame_to_show(content: bytes, dataset: Dataset) -> bytes | Image.Image:
    """Never an array, which beside a viewer's image would nearly double the memory."""
    frame = _frame(content, dataset)
    if isinstance(frame, JpegFrame):
        if not frame.layout.lossless:
            return frame.content
        frame = jpeg.decode_whole(*frame, as_stored=True)
    return _as_image(frame, dataset)


def _frame(content: bytes, dataset: Dataset) -> JpegFrame | Image.Image | NDArray[Any]:
    """An 8-bit JPEG as it is. Otherwise the samples as stored."""
    syntax, (pixels, vr) = _syntax(dataset), find_pixels(content)
    if syntax in _NATIVE:
        return _native(pixels, dataset, bool(dataset.get("PlanarConfiguration")), vr)
    stream = BytesIO(content)
    stream.seek(-len(pixels), 2)
    # The first item is the table of offsets.
    frame = b"".join(islice(generate_fragments(stream), 1, _MAX_FRAGMENTS))
    if syntax in _JPEG_2000:
        return _of_size(Image.open(BytesIO(frame), formats=["JPEG2000"]), dataset)
    if syntax not in _JPEG:
        return _run_coded(frame, dataset)
    layout = jpeg.read_layout(frame)
    if layout.size != (dataset.Columns, dataset.Rows):
        raise ValueError("the frame has another size than the header says")
    return JpegFrame(frame, layout) if layout.bits == 8 else _deep_jpeg(frame, layout, dataset)


def stored_as_rgb(dataset: Dataset) -> bool:
    return _colour(dataset) == "RGB"


def _syntax(dataset: Dataset) -> str:
    # A bare data set has no meta information, and is never compressed.
    implicit = dataset.original_encoding[0]
    native = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return str(dataset.file_meta.get("TransferSyntaxUID", native))


def _colour(dataset: Dataset) -> str:
    return str(dataset.PhotometricInterpretation).strip()


def _of_size(image: Image.Image, dataset: Dataset) -> Image.Image:
    if image.size != (dataset.Columns, dataset.Rows):
        raise ValueError("the frame has another size than the header says")
    return image


def _samples(dataset: Dataset) -> int:
    return 1 if _colour(dataset) == "PALETTE COLOR" else 3


def _shape(dataset: Dataset) -> tuple[int, ...]:
    return dataset.Rows, dataset.Columns, *((3,) if _samples(dataset) == 3 else ())


def _native(
    data: memoryview | bytes | bytearray, dataset: Dataset, planar: bool, vr: str | None = None
) -> NDArray[Any]:
    """The samples by row, column and channel, as a view wherever they can be."""
    colour, width = _colour(dataset), dataset.BitsAllocated // 8
    size = int(np.prod(_shape(dataset)))
    # Many files that were once compressed still say YBR_FULL_422.
    halved = colour == "YBR_FULL_422" and len(data) < size * width
    # One sample pads an odd length. More would be frames that the header does not own up to.
    if len(data) // width - (size * 2 // 3 if halved else size) not in (0, 1):
        raise ValueError("the pixel data has another size than the header says")
    options: dict[str, Any] = {
        "rows": dataset.Rows,
        "columns": dataset.Columns,
        "number_of_frames": 1,
        "samples_per_pixel": _samples(dataset),
        "planar_configuration": int(planar and not halved),
        "photometric_interpretation": colour if halved else colour.removesuffix("_422"),
        "bits_allocated": dataset.BitsAllocated,
        "bits_stored": dataset.BitsAllocated,
        "pixel_representation": 0,
        "pixel_keyword": "PixelData",
        "pixel_vr": vr,
        "view_only": True,
    }
    syntax = _syntax(dataset) if _syntax(dataset) in _NATIVE else uid.ExplicitVRLittleEndian
    return get_decoder(syntax).as_array(data, raw=True, **options)[0]


def _run_coded(frame: bytes, dataset: Dataset) -> NDArray[Any]:
    """RLE or JPEG-LS. The output is set aside here, so that the frame cannot ask for more."""
    import imagecodecs

    samples = np.zeros(_shape(dataset), f"u{dataset.BitsAllocated // 8}")
    if _syntax(dataset) in _JPEG_LS:
        scan = frame.index(b"\xff\xda")
        # With no marker to stop at, the decoder takes seconds to give up.
        if frame.find(jpeg.END, scan) < 0:
            raise ValueError("no end marker")
        # A scan of one channel means that the channels follow one another.
        if samples.ndim == 3 and frame[scan + 4] == 1:
            samples = samples.reshape(3, dataset.Rows, dataset.Columns)
        return imagecodecs.jpegls_decode(frame, out=samples)
    # The decoder trusts the frame's offsets, and would read past its end.
    if not imagecodecs.dicomrle_check(frame):
        raise ValueError("a segment starts outside the frame")
    planes = imagecodecs.dicomrle_decode(frame, samples.dtype, out=samples.nbytes + 6)
    return _native(planes, dataset, planar=True)


def _deep_jpeg(frame: bytes, layout: jpeg.Layout, dataset: Dataset) -> NDArray[Any]:
    """Pillow reads only 8 bits. Noise before the end marker shows if data is missing there."""
    import imagecodecs

    space = "RGB" if layout.lossless else None
    samples, digests = np.zeros(_shape(dataset), np.uint16), []
    for ending in (jpeg.NOISY_END, jpeg.END):
        data = b"".join([memoryview(frame)[: layout.end], ending])
        imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace="RGB", out=samples)
        digests.append(hash(tuple(hash(row.tobytes()) for row in samples)))
    if digests[0] != digests[1]:
        raise ValueError("the last scan is incomplete")
    if not layout.lossless:
        dataset.PhotometricInterpretation = "RGB"
    return samples


def _as_rgb(samples: NDArray[Any] | Image.Image, dataset: Dataset) -> Image.Image | Pixels:
    plain = stored_as_rgb(dataset) and dataset.BitsStored == 8
    if plain and isinstance(samples, np.ndarray) and samples.itemsize == 1:
        return samples
    return _as_image(samples, dataset)


def _as_image(samples: NDArray[Any] | Image.Image, dataset: Dataset) -> Image.Image:
    """A strip at a time, so that no conversion makes a full-size copy."""
    colour, width, height = _colour(dataset), dataset.Columns, dataset.Rows
    if isinstance(samples, Image.Image):
        samples.load()
        # JPEG 2000 undoes its own transforms, YBR_RCT and YBR_ICT.
        if samples.mode == "RGB" and not colour.startswith("YBR_FULL"):
            return samples
    in_place = isinstance(samples, Image.Image) and samples.mode == "RGB"
    image = samples if in_place else Image.new("RGB", (width, height))
    assert isinstance(image, Image.Image)
    for top in range(0, height, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, height)
        if isinstance(samples, Image.Image):
            strip = np.asarray(samples.crop((0, top, width, bottom)))
        else:
            strip = samples[top:bottom]
        image.paste(Image.fromarray(_strip_as_rgb(strip, dataset)), (0, top))
    return image


def _strip_as_rgb(strip: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    colour, bits = _colour(dataset), min(dataset.BitsStored, 8 * strip.itemsize)
    if colour == "PALETTE COLOR":
        if "RedPaletteColorLookupTableData" not in dataset:
            raise unsupported("a segmented palette")
        strip = apply_color_lut(strip, dataset)[..., :3]
        bits = 8 * strip.itemsize
    strip = (strip >> (bits - 8) if bits >= 8 else strip << (8 - bits)).astype(np.uint8)
    return convert_color_space(strip, "YBR_FULL", "RGB") if colour.startswith("YBR_FULL") else strip
