"""PDFs by way of Typst, in fonts that come with the install."""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typst import Fonts


def typeset(template: str, content: object) -> bytes:
    """The template gets `content` as JSON, so no text in it is ever read as markup."""
    import typst

    text = "".join(map(_printable, json.dumps(content, ensure_ascii=False)))
    folder = Path(__file__).parent
    source = (folder / "page.typ").read_bytes() + (folder / template).read_bytes()
    compiler = typst.Compiler(font_paths=_fonts(), sys_inputs={"content": text})
    pdf = compiler.compile(source, format="pdf")
    assert isinstance(pdf, bytes)
    return pdf


def _printable(character: str) -> str:
    """A character that no font has is spelt out: two ids must never print as the same boxes."""
    known = (character.isascii() and character.isprintable()) or ord(character) in _repertoire()
    return character if known else f"[U+{ord(character):04X}]"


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
