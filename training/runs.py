"""What the recipes that learn from a label table share: a run's folder, and what it leaves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors.torch import save_file
from torch import nn

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.exchange.spreadsheet import write_row
from app.imaging.picture import Picture
from app.imaging.views import Pixels, WholeView, see
from app.inference.bundle import Bundle
from app.inference.manifest import short_hash
from app.screening.findings import DecisionRule, Disease, Label
from app.screening.refusal import Refusal
from training.data.cache import Cache, Cutter, cache_images
from training.data.cohort import Case
from training.data.lessons import TableLessons
from training.data.splits import Splits
from training.evaluation.predictions import Prediction
from training.export.derived import weights_file
from training.export.onnx_file import export
from training.loop import processes
from training.progress import is_main_process, note
from training.recipes.schema import DlifsRecipe, PaperRecipe, QuickRecipe, TrustRecipe

WHOLE = "whole"
_PARITY_SAMPLES = 4


@dataclass(frozen=True)
class Outcome:
    bundle: Bundle
    tested: list[Prediction]
    """The test split, as the new networks read it."""
    before: list[Prediction] | None = None
    """The same, as the networks that they started from did."""


@dataclass(frozen=True)
class Run:
    folder: Path
    splits: Splits

    @classmethod
    def of(
        cls,
        recipe: TrustRecipe | DlifsRecipe | QuickRecipe,
        splits: Splits,
        work: Path,
        start: str = "",
    ) -> "Run":
        """Named for all that it learns from, so that it never resumes another's checkpoint."""
        facts = [
            (split, case.fingerprint, case.image.visit, sorted(case.image.labels.items()))
            for split, cases in splits.items()
            for case in cases
        ]
        name = short_hash(f"{recipe.model_dump_json(exclude={'workers'})}{facts}{start}".encode())
        return cls(work / f"{recipe.kind}-{name}", splits)

    @property
    def id(self) -> str:
        return self.folder.name.rpartition("-")[2]

    @property
    def learnt(self) -> list[Case]:
        return self.splits[Split.TRAIN] + self.splits[Split.VALIDATION]

    def announce(self) -> None:
        sizes = ", ".join(f"{len(cases)} {split}" for split, cases in self.splits.items())
        note(f"Images: {sizes}. The split and the curves go to {self.folder}.")
        people = [{case.person for case in cases} for cases in self.splits.values()]
        if shared := sum(map(len, people)) - len(set().union(*people)):
            note(f"{shared} patients are in more than one split, which flatters the scores.")
        if is_main_process():
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / "split.csv").open("w", newline="", encoding="utf-8-sig") as file:
                write_row(file, ["row", "image", "split"])
                for split, cases in self.splits.items():
                    for case in cases:
                        write_row(file, [case.image.row, case.image.image, split])

    def export(self, name: str, network: nn.Module, lessons: TableLessons) -> Path:
        """The graph, and beside it the weights that torch can go on from."""
        graph = self.folder / f"{name}-{self.id}.onnx"
        samples = [lessons.plain(case) for case in lessons.cases[:_PARITY_SAMPLES]]
        export(network, samples, graph, half=False)
        state = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
        save_file(state, self.folder / weights_file(graph.name))
        return graph


def cache_once(table: LabelTable, work: Path, cut: Cutter, how: object) -> Cache:
    """One process of each machine decodes, and the others then find the cache full."""
    with processes().local_main_process_first():
        cache = cache_images(table, work, cut, how)
    if copies := len(table.images) - len(cache.cases) - len(cache.turned_back):
        note(f"{copies} images are identical to others, and count once.")
    return cache


def cache_whole(table: LabelTable, view: WholeView, work: Path) -> Cache:
    def cut(picture: Picture) -> dict[str, Pixels]:
        """Where the view crops the image's sides, keep them, for training to crop at random."""
        width, height = picture.size
        margin = round((view.height * width / height - view.width) / 2) * (view.fit == "height")
        # No camera's image is twice as wide as the view.
        wide = replace(view, width=view.width + 2 * min(max(margin, 0), view.width // 2))
        return {WHOLE: see(wide, picture.pixels)}

    return cache_once(table, work, cut, view)


def described(recipe: PaperRecipe, names: Iterable[str], rule: DecisionRule) -> dict[str, Disease]:
    targets = {name: recipe.diseases[name] for name in names}
    return {
        n: Disease(t.title, "the whole image", t.positive_means, rule) for n, t in targets.items()
    }


def require_columns(table: LabelTable, wanted: Iterable[str]) -> None:
    if not set(names := list(wanted)) & set(table.columns):
        raise Refusal(
            "missing_column",
            f"This recipe learns from {' or '.join(names)}, and {table.path.name} has "
            f"{', '.join(table.columns)}. Rename yours with --column YOURS={names[0]}.",
        )


def lacking(splits: Splits, needed: Sequence[Split], disease: str) -> str | None:
    """Why a disease cannot be learnt. With one class alone, a network would always give it."""
    for split in needed:
        known = [label for case in splits[split] if (label := case.image.labels.get(disease))]
        negative = known.count(Label.ABSENT)
        if negative in (0, len(known)):
            return (
                f"The {split} split has {len(known) - negative} positive and {negative} negative "
                f"images for {disease}, and needs both."
            )
    return None
