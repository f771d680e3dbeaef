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
from training.evaluation.card.figures import Figure, share
from training.evaluation.card.reader import REJECTED, Reader, picture


def on_other_pictures(reader: Reader) -> Iterator[Figure]:
    optos = reader.left_out("optos")
    angiograms = sorted((optos[0].image.path.parents[1] / "angiograms").iterdir())
    retinas = [picture(case).pixels for case in [*optos[::6], *reader.left_out("idrid")[::10]]]
    kinds = {
        # Autofluorescence is grey too.
        "angiograms, grey retinas, blanks, a chart, everyday photographs": [
            *(decode(file.read_bytes()).pixels for file in angiograms),
            *(retina.getchannel("G") for retina in retinas[:3]),
            *_everyday(),
        ],
        "retinas with red and blue swapped, or one channel alone": [
            Image.fromarray(false)
            for true in map(np.array, retinas)
            for false in (true[..., ::-1], *(true * one for one in np.eye(3, dtype=np.uint8)))
        ],
    }
    for on, images in kinds.items():
        gated = [reader.gate(Picture(image.convert("RGB"), image.size)) for image in images]
        yield share("No finding given", on, [not seen.quality.gradable for seen in gated])
        yield share("Rejected, and not kept", on, [seen is REJECTED for seen in gated])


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
