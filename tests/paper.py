"""What a PDF prints, according to Poppler."""

import subprocess

from tests.programs import program


def poppler(tool, pdf, *arguments):
    command = [program(tool, "poppler-utils"), *arguments]
    return subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()


def printed(pdf):
    """The text of the PDF's only page, on one line."""
    text = poppler("pdftotext", pdf, "-raw", "-", "-")
    assert text.count("\f") == 1, "A report is one page."
    return " ".join(text.split())
