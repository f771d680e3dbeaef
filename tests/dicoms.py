"""DICOM files as an Optos California writes them, and as other devices do."""

from io import BytesIO

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.encaps import encapsulate, generate_frames

from tests.pictures import encode, picture

STUDY = "2.25.17"
OPTOS = {
    "SpecificCharacterSet": "ISO_IR 192",
    "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
    "ImageType": r"DERIVED\PRIMARY\\COLOR\OPTOMAP\P200DTX\PLUS\\\PROJECTED" + "\\",
    "Modality": "OP",
    "Manufacturer": "OPTOS",
    "PatientID": "P17",
    "PatientName": "Müller^Zoë",
    "PatientBirthDate": "19600102",
    "StudyInstanceUID": STUDY,
    "SeriesInstanceUID": "2.25.171",
    "StudyDate": "20260325",
    "AccessionNumber": "A42",
    "AcquisitionDateTime": "20260325093012",
    "ImageLaterality": "L",
    "SamplesPerPixel": 3,
    "SamplesPerPixelUsed": 2,
    "PhotometricInterpretation": "RGB",
    "PlanarConfiguration": 0,
    "NumberOfFrames": 1,
    "PixelRepresentation": 0,
}


def wrap(frame, size, syntax, bits=8, fragments=1, **elements):
    """A DICOM file around pixel data. An element set to None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    layout = {"Columns": size[0], "Rows": size[1], "SOPInstanceUID": uid.generate_uid()}
    depth = {"BitsAllocated": 8 if bits == 8 else 16, "BitsStored": bits, "HighBit": bits - 1}
    dataset.update({k: v for k, v in (OPTOS | layout | depth | elements).items() if v is not None})
    pixels = encapsulate([frame], fragments) if syntax.is_compressed else frame
    dataset.add_new("PixelData", "OB" if bits == 8 or syntax.is_compressed else "OW", pixels)
    return as_bytes(dataset)


def as_bytes(dataset):
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def parse(content):
    return dcmread(BytesIO(content))


def lossless_jpeg(samples, bits=8):
    return bytes(
        imagecodecs.jpeg8_encode(
            np.ascontiguousarray(samples),
            lossless=True,
            predictor=1,
            bitspersample=bits,
            colorspace="RGB",
            outcolorspace="RGB",
        )
    )


def optos(image=None, **elements):
    """Lossless JPEG of patient P17's left eye, on 2026-03-25, unless `elements` say otherwise."""
    image = image or picture()
    return wrap(lossless_jpeg(image), image.size, uid.JPEGLosslessSV1, **elements)


def transcoded(content):
    """The same instance, as a PACS sends a baseline JPEG to one who takes no compression."""
    dataset = parse(content)
    [frame] = generate_frames(dataset.PixelData)
    image = Image.open(BytesIO(frame))
    kept = {name: dataset.get(name) for name in ("SOPInstanceUID", "PatientID")}
    return wrap(image.tobytes(), image.size, uid.ExplicitVRLittleEndian, **kept)


def deepened(image, bits=16):
    return np.round(np.asarray(image) * ((2**bits - 1) / 255)).astype(np.uint16)


def exact_forms(image):
    """Every way to keep these very pixels."""
    rgb, size, native = np.asarray(image), image.size, uid.ExplicitVRLittleEndian
    deep = {"SOPClassUID": uid.OphthalmicPhotography16BitImageStorage}
    run_coded = parse(wrap(rgb.tobytes(), size, native))
    run_coded.compress(uid.RLELossless, encoding_plugin="pydicom")
    return {
        "optos": optos(image),
        "fragments": optos(image, fragments=5),
        "explicit": wrap(rgb.tobytes(), size, native),
        "implicit": wrap(rgb.tobytes(), size, uid.ImplicitVRLittleEndian),
        "planar": wrap(rgb.transpose(2, 0, 1).tobytes(), size, native, PlanarConfiguration=1),
        "16 bits": wrap(deepened(image).tobytes(), size, native, 16, **deep),
        "12 bits": wrap(deepened(image, 12).tobytes(), size, native, 12, **deep),
        "big endian": wrap(
            deepened(image, 12).astype(">u2").tobytes(), size, uid.ExplicitVRBigEndian, 12, **deep
        ),
        "16-bit lossless": wrap(
            lossless_jpeg(deepened(image), 16), size, uid.JPEGLosslessSV1, 16, **deep
        ),
        "jpeg-ls": wrap(bytes(imagecodecs.jpegls_encode(rgb)), size, uid.JPEGLSLossless),
        "jpeg 2000": wrap(
            encode(image, "JPEG2000", no_jp2=True, mct=1),
            size,
            uid.JPEG2000Lossless,
            PhotometricInterpretation="YBR_RCT",
        ),
        "rle": as_bytes(run_coded),
    }


def near_forms(image):
    """Every way to keep nearly these pixels."""
    ybr, size, native = np.asarray(image.convert("YCbCr")), image.size, uid.ExplicitVRLittleEndian
    full, halved = ({"PhotometricInterpretation": name} for name in ("YBR_FULL", "YBR_FULL_422"))
    unmarked = encode(image, keep_rgb=True).replace(b"Adobe", b"Other")
    for name, number in zip(b"RGB", b"\1\2\3", strict=True):
        unmarked = unmarked.replace(b"%c\x11\0" % name, b"%c\x11\0" % number, 1)
    unmarked = unmarked.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0", 1)
    indexed = image.quantize()
    table = np.resize(np.array(indexed.getpalette(), "<u2"), (256, 3)) * 257
    palette = {"PhotometricInterpretation": "PALETTE COLOR", "SamplesPerPixel": 1}
    for channel, name in enumerate(("Red", "Green", "Blue")):
        palette[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{name}PaletteColorLookupTableData"] = table[:, channel].tobytes()
    return {
        "baseline": wrap(encode(image), size, uid.JPEGBaseline8Bit, **halved),
        "baseline called rgb": wrap(encode(image), size, uid.JPEGBaseline8Bit),
        "baseline in unmarked rgb": wrap(unmarked, size, uid.JPEGBaseline8Bit),
        "ybr": wrap(ybr.tobytes(), size, native, **full),
        "ybr planar": wrap(
            ybr.transpose(2, 0, 1).tobytes(), size, native, PlanarConfiguration=1, **full
        ),
        "ybr 422": wrap(ybr.reshape(-1, 6)[:, [0, 3, 1, 2]].tobytes(), size, native, **halved),
        "ybr lossless": wrap(lossless_jpeg(ybr), size, uid.JPEGLosslessSV1, **full),
        "palette": wrap(indexed.tobytes(), size, native, **palette),
    }
