import json
from math import cos, pi

import numpy as np
import pytest
import torch
from torch import nn

from app.screening.refusal import Refusal
from training.recipes.schema import Schedule
from training.train.loop import fit


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(()))

    def forward(self, batch):
        x = nn.functional.dropout(batch["x"], 0.3)
        return {"error": (self.slope * x - 3 * batch["x"]).square().mean()}


class Points:
    def batches(self, rng):
        return (rng.permutation(8) + rng.random(8)).reshape(2, 4).tolist()

    def __getitem__(self, x):
        return {"x": np.float32(x)}


def train(folder, validate=lambda line: {}, model=Line, **changes):
    line = model()
    schedule = Schedule(**{"epochs": 4, "batch_size": 4, "learning_rate": 0.1} | changes)
    fit(line, line, Points(), schedule, folder, lambda: validate(line))
    return line.slope.item()


def curves(folder):
    return [json.loads(line) for line in (folder / "curves.jsonl").read_text().splitlines()]


def test_only_the_seed_changes_what_is_learnt_and_not_an_interruption(tmp_path):
    def interrupt(line):
        if (tmp_path / "cut" / "checkpoint.pt").exists():
            raise KeyboardInterrupt
        return {}

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", interrupt)
    assert len(curves(tmp_path / "cut")) == 1
    assert train(tmp_path / "cut") == train(tmp_path / "whole") != train(tmp_path / "other", seed=1)
    assert curves(tmp_path / "cut") == curves(tmp_path / "whole")


def test_early_stopping_ends_with_the_best_weights_and_stays_stopped(tmp_path):
    losses = iter([3, 1, 2, 1, 0])

    def validate(line):
        return {"validation_loss": next(losses), "slope": line.slope.item()}

    for _ in range(2):
        slope = train(tmp_path, validate, patience=2, epochs=9)
        assert len(curves(tmp_path)) == 4 and slope == curves(tmp_path)[1]["slope"]


class Climb(Line):
    """Under a constant gradient, each of Adam's steps is as long as the learning rate."""

    def forward(self, batch):
        return {"height": -self.slope}


@pytest.mark.parametrize("decay", [True, False])
def test_the_rate_warms_up_in_a_line_and_then_follows_a_cosine_or_stays(tmp_path, decay):
    train(tmp_path, lambda line: {"at": line.slope.item()}, Climb, decay=decay, warmup_epochs=1)
    after = [(1 + cos(pi * (step + 0.5) / 6)) / 2 if decay else 1 for step in range(6)]
    expected = 0.1 * np.cumsum([0.25, 0.75, *after])[1::2]
    assert [line["at"] for line in curves(tmp_path)] == pytest.approx(expected, rel=1e-4)


def test_a_run_that_diverges_says_so_and_saves_nothing(tmp_path):
    with pytest.raises(Refusal, match="diverged"):
        train(tmp_path, learning_rate=1e30)
    assert not list(tmp_path.iterdir())


def test_the_first_layers_can_be_frozen_with_their_statistics(tmp_path):
    class Deep(nn.Sequential):
        def forward(self, batch):
            return {"error": super().forward(batch["x"][:, None]).square().mean()}

    deep = Deep(nn.BatchNorm1d(1), nn.Linear(1, 1))
    before = {name: value.clone() for name, value in deep.state_dict().items()}
    schedule = Schedule(epochs=1, batch_size=4, learning_rate=0.1, frozen=0.5)
    fit(deep, deep, Points(), schedule, tmp_path)
    changed = {name for name, value in deep.state_dict().items() if (value != before[name]).any()}
    assert changed == {"1.weight", "1.bias"}
