"""TIFF files in the layouts that Pillow does not write."""

from io import BytesIO

import tifffile


def tiff(samples, **options):
    """With the directory before the pixels."""
    tifffile.imwrite(file := BytesIO(), samples, photometric="rgb", **options)
    return file.getvalue()
