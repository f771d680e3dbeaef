"""Finding a recipe, and changing it from the command line."""

import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from app.screening.refusal import Refusal
from training.recipes.schema import ShippedRecipe

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(name: str, changes: Iterable[str] = ()) -> ShippedRecipe:
    """`name` is a built-in recipe or a TOML file. A change reads `section.key=value`."""
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        known = ", ".join(BUILT_IN)
        raise Refusal(
            "unknown_recipe", f"No recipe {name!r}. Give a TOML file, or one of: {known}."
        )
    try:
        recipe = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for change in changes:
            _apply(change, recipe)
        return ShippedRecipe.model_validate(recipe)
    except tomllib.TOMLDecodeError as error:
        raise Refusal("invalid_recipe", f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise Refusal("invalid_recipe", f"The recipe {name} is not valid. {causes}") from error


def _apply(change: str, recipe: dict[str, Any]) -> None:
    path, equals, value = change.partition("=")
    *sections, key = path.strip().split(".")
    for section in sections:
        recipe = recipe.setdefault(section, {}) if isinstance(recipe, dict) else recipe
    if not equals or not isinstance(recipe, dict):
        raise Refusal("invalid_recipe", f"Write {change!r} as section.key=value.")
    recipe[key] = value
    # What is not a TOML value is a bare word.
    with suppress(tomllib.TOMLDecodeError):
        recipe[key] = tomllib.loads(f"value = {value}")["value"]
