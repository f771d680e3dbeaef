"""Synthetic label tables, whose pictures the tiny bundle reads as it is told to."""

import csv

from typer.testing import CliRunner

from tests.pictures import DISEASES, photograph
from training.cli import cli


def lab(*arguments, status=0):
    """Run `retina-lab`, which must end with `status` and without a traceback."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def settings(changes):
    """A recipe's changes, as options."""
    return [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]


class Table:
    def __init__(self, folder):
        self.folder, self.rows = folder, []
        folder.mkdir(parents=True, exist_ok=True)

    def eyes(self, count, has=None, *, shows=0.9, images=1, poor=False, size=(96, 72), **cells):
        """Add left eyes of new patients, who have one disease or none."""
        for _ in range(count):
            patient = f"patient-{len(self.rows):04}"
            for _ in range(images):
                name, traits = f"{len(self.rows)}.jpg", {has: shows} if has else {}
                content = photograph(len(self.rows), poor=poor, size=size, **traits)
                (self.folder / name).write_bytes(content)
                labels = {disease: int(disease == has) for disease in DISEASES}
                self.rows.append({"image": name, "patient": patient, "eye": "L", **labels, **cells})
        return self

    def save(self, name="labels.csv"):
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            columns = dict.fromkeys(column for row in self.rows for column in row)
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(self.rows)
        return self.folder / name
