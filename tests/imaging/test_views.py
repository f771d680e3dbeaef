import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from app.imaging.views import Landmarks, LandmarkView, WholeView, cut, see

WHITE = Image.new("RGB", (400, 200), "white")


@pytest.mark.parametrize(
    ("view", "box"),
    [
        (WholeView(100, 100, "stretch"), (0, 0, 400, 200)),
        (WholeView(100, 100, "pad"), (0, -100, 400, 300)),
        (WholeView(125, 100, "height"), (75, 0, 325, 200)),
        (WholeView(300, 100, "height"), (-100, 0, 500, 200)),
    ],
)
def test_a_whole_view_is_centred(view, box):
    assert view.box(WHITE.size) == box
    assert see(view, WHITE).shape == (view.height, view.width, 3)


def test_margins_are_black_and_do_not_bleed():
    rows = see(WholeView(100, 100, "pad"), WHITE)[..., 0]
    assert (rows[25:75] == 255).all() and not rows[:25].any() and not rows[75:].any()


def centre_of(channel):
    rows, columns = np.indices(channel.shape) + 0.5
    return np.average(columns, weights=channel), np.average(rows, weights=channel)


@pytest.mark.parametrize("side", [1, -1], ids=["left eye", "right eye"])
@pytest.mark.parametrize(("x", "y", "distance"), [(500, 400, 300), (120, 60, 100), (900, 700, 80)])
def test_a_landmark_view_shows_the_same_retina_at_any_place_and_scale(x, y, distance, side):
    marks, image = Landmarks((x, y), (x + side * distance, y)), Image.new("RGB", (1000, 800))
    for spot, colour in ((marks.disc, "red"), (marks.fovea, "lime")):
        ImageDraw.Draw(image).circle(spot, distance // 10, colour)
    pixels = see(LandmarkView(120, span=3, centre=0.5), image, marks)
    assert centre_of(pixels[..., 0]) == pytest.approx((60 - 20 * side, 60), abs=0.75)
    assert centre_of(pixels[..., 1]) == pytest.approx((60 + 20 * side, 60), abs=0.75)


def test_a_landmark_view_never_assumes_the_centre():
    with pytest.raises(ValueError, match="disc and the fovea"):
        see(LandmarkView(64, 2, 0.5), WHITE)


def test_shrinking_averages_and_does_not_skip_pixels():
    stripes = np.zeros((512, 512, 3), np.uint8)
    stripes[:, ::2] = 200
    pixels = see(WholeView(32, 32, "stretch"), Image.fromarray(stripes))
    assert np.abs(pixels.astype(int) - 100).max() <= 2


@given(st.floats(-600, 600), st.floats(-600, 600), st.floats(0.5, 3000))
def test_any_box_is_lit_where_it_covers_the_image(left, top, side):
    pixels = cut(WHITE, (left, top, left + side, top + side), (32, 32))
    across = max(0, min(left + side, WHITE.width) - max(left, 0))
    down = max(0, min(top + side, WHITE.height) - max(top, 0))
    assert pixels.shape == (32, 32, 3) and set(np.unique(pixels)) <= {0, 255}
    assert pixels.mean() / 255 == pytest.approx(across * down / side**2, abs=2 / 32)


def test_on_a_grid_marks_that_waver_mostly_give_the_same_view():
    view, rng, same = LandmarkView(448, 2.6, 0.85, grid=16), np.random.default_rng(0), 0
    for _ in range(200):
        spots = np.array([(400, 500), (600, 520)]) + rng.normal(0, 20, (2, 2))
        marks = Landmarks(*map(tuple, spots))
        box = view.box((1000, 1000), marks)
        free = LandmarkView(448, 2.6, 0.85).box((1000, 1000), marks)
        assert box == pytest.approx(free, abs=0.042 * (free[2] - free[0]))
        wavered = Landmarks(*map(tuple, spots + rng.normal(0, 0.4, (2, 2))))
        same += view.box((1000, 1000), wavered) == box
    assert same > 160
