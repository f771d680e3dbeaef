"""PDFs by way of Typst, in fonts that come with the install."""

import json
import re
from base64 import b64encode
from functools import cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

if TYPE_CHECKING:
    from typst import Fonts


def typeset(template: str, content: object) -> bytes:
    """The template gets `content` as JSON, so no text in it is ever read as markup."""
    import typst

    text = re.sub("[^ -~]", _printable, json.dumps(content, ensure_ascii=False))
    folder = Path(__file__).parent
    source = (folder / "page.typ").read_bytes() + (folder / template).read_bytes()
    compiler = typst.Compiler(font_paths=_fonts(), sys_inputs={"content": text})
    pdf = compiler.compile(source, format="pdf")
    assert isinstance(pdf, bytes)
    return pdf


def embedded(jpeg: bytes | None) -> str | None:
    """A picture for `photograph` in page.typ, which puts these very bytes into the PDF.

    Typst takes only text. It unpacks this 15 times as fast as a list of numbers.
    """
    if jpeg is None:
        return None
    width, height = Image.open(BytesIO(jpeg)).size
    size, data = f'width="{width}" height="{height}"', b64encode(jpeg).decode()
    image = f'<image {size} href="data:image/jpeg;base64,{data}"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{image}</svg>'


def _printable(character: re.Match[str]) -> str:
    """A character that no font has is spelt out: two ids must never print as the same boxes."""
    point = ord(character[0])
    return character[0] if point in _repertoire() else f"[U+{point:04X}]"


def _font_files() -> list[Path]:
    return [
        Path(str(files("fontpkg_noto_sans"))) / "files" / "NotoSans[wdth,wght].ttf",
        Path(str(files("noto_cjk_sans_otc"))) / "NotoSansCJK-Regular.ttc",
    ]


@cache
def _fonts() -> "Fonts":
    from typst import Fonts

    folders = [file.parent for file in _font_files()]
    return Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)


@cache
def _repertoire() -> frozenset[int]:
    from fontTools.ttLib import TTFont

    points: set[int] = set()
    for file in _font_files():
        with TTFont(file, fontNumber=0, lazy=True) as font:
            # Spares reading the outlines, only to name each glyph.
            font.setGlyphOrder([])
            points.update(font.getBestCmap())
    return frozenset(points)
