"""One picture in every container that breaks image services, and files that must be refused."""

from io import BytesIO

import imagecodecs
from PIL import Image
from PIL.ExifTags import Base
from pydicom.uid import JPEGBaseline8Bit

from tests.dicoms import deepened, exact_forms, near_forms, optos, wrap
from tests.pictures import encode, picture


def _stored(image, turn, orientation):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    return encode(image.transpose(turn), exif=exif)


def exports(image):
    quick = {"compress_level": 1}
    return {
        "plain": encode(image, "PNG", **quick),
        "jpeg": encode(image),
        "16-bit png": bytes(imagecodecs.png_encode(deepened(image), level=1)),
        "16-bit tiff": bytes(imagecodecs.tiff_encode(deepened(image), photometric="rgb")),
        "rotated": _stored(image, Image.Transpose.ROTATE_90, 6),
        "mirrored": _stored(image, Image.Transpose.FLIP_LEFT_RIGHT, 2),
        "rgba": encode(image.convert("RGBA"), "PNG", **quick),
        "palette": encode(image.quantize(), "PNG", **quick),
        "cmyk": encode(image.convert("CMYK")),
        "mpo": encode(image, "MPO", quality=95, save_all=True, append_images=[picture(9)]),
        "progressive": encode(image, progressive=True),
        "bmp": encode(image, "BMP"),
        "webp": encode(image, "WEBP", quality=95, method=0),
    }


def dicoms(image):
    forms = exact_forms(image) | near_forms(image)
    return {f"dicom {name}": content for name, content in forms.items()}


def bad_exports():
    whole, huge = encode(picture(7)), BytesIO(encode(picture(), "BMP"))
    huge.seek(18)
    huge.write((60_000).to_bytes(4, "little") * 2)
    return {
        "cut": (whole[:1500], "truncated_image"),
        "cut and closed": (whole[:1500] + b"\xff\xd9", "truncated_image"),
        "huge": (huge.getvalue(), "too_many_pixels"),
    }


def bad_dicoms():
    cut = {name: content for name, (content, _) in bad_exports().items() if name != "huge"}
    return {
        **{
            f"dicom {n}": (wrap(c, (192, 144), JPEGBaseline8Bit), "truncated_image")
            for n, c in cut.items()
        },
        "dicom huge": (optos(Rows=60_000, Columns=60_000), "too_many_pixels"),
        "dicom frames": (optos(NumberOfFrames=100_000), "several_pages"),
    }
