"""Whether what is no retina gets a finding. None of these pictures was trained on."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
import skimage.data
from matplotlib import cbook
from matplotlib.figure import Figure as Plot
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from app.imaging.decode import decode
from app.imaging.picture import Picture
from training.card.figures import Figure, share
from training.card.reader import REJECTED, Reader


def on_other_pictures(reader: Reader) -> Iterator[Figure]:
    optos = reader.left_out("optos")
    angiograms = (optos[0].path.parents[1] / "angiograms").iterdir()
    pictures = [decode(file.read_bytes()) for file in sorted(angiograms)]
    # Autofluorescence is grey too.
    others = [*_everyday(), *(image.pixels().getchannel("G") for image in optos[:3])]
    pictures += [Picture(image.convert("RGB"), image.size) for image in others]
    assessments = [reader.gate(picture) for picture in pictures]
    on = "angiograms, grey retinas, blanks, a chart, everyday photographs"
    yield share("No finding given", on, [not seen.quality.gradable for seen in assessments])
    yield share("Rejected as no retina", on, [seen is REJECTED for seen in assessments])


def _everyday() -> Iterator[Image.Image]:
    photographs = [*load_sample_images().images, skimage.data.cat(), skimage.data.colorwheel()]
    photographs += [skimage.data.stereo_motorcycle()[0], skimage.data.logo()]
    for photograph in map(Image.fromarray, photographs):
        yield photograph
        yield ImageOps.fit(photograph, (900, 1200)).rotate(180)
    yield Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    for colour in ("black", "white", "darkorange"):
        yield Image.new("RGB", (1024, 768), colour)
    chart = Plot()
    chart.subplots().bar(range(5), np.arange(5) ** 2, color="orangered")
    with BytesIO() as file:
        chart.savefig(file)
        yield Image.open(file).copy()
