"""Finding a recipe, and changing it from the command line."""

import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from app.screening.refusal import Refusal
from training.recipes.schema import Recipe

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_RECIPE: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="kind")])


def load_recipe(name: str, changes: Iterable[str] = ()) -> Recipe:
    """`name` is a built-in recipe or a TOML file. A change reads `key=value`."""
    recipe = _read(name)
    for change in changes:
        _apply(change, recipe)
    try:
        return _RECIPE.validate_python(recipe)
    except ValidationError as error:
        causes = "; ".join(
            f"{'.'.join(map(str, e['loc'][1:])) or 'kind'}: {e['msg']}" for e in error.errors()
        )
        raise Refusal("invalid_recipe", f"The recipe {name} is not valid. {causes}") from error


def _read(name: str) -> dict[str, Any]:
    """A recipe that `extends` a built-in one has all the keys of that one which it leaves out."""
    path, known = BUILT_IN.get(name, Path(name)), ", ".join(BUILT_IN)
    if not path.is_file():
        raise Refusal(
            "unknown_recipe", f"No recipe {name!r}. Give a TOML file, or one of: {known}."
        )
    try:
        recipe = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise Refusal("invalid_recipe", f"{path} is not valid TOML: {error}") from error
    if "extends" not in recipe:
        return recipe
    if (base := str(recipe.pop("extends"))) not in BUILT_IN:
        raise Refusal("invalid_recipe", f"{path} can extend only one of: {known}.")
    return _read(base) | recipe


def _apply(change: str, recipe: dict[str, Any]) -> None:
    path, equals, value = change.partition("=")
    *sections, key = path.strip().split(".")
    for section in sections:
        recipe = recipe.setdefault(section, {}) if isinstance(recipe, dict) else recipe
    if not equals or not isinstance(recipe, dict):
        raise Refusal("invalid_recipe", f"Write {change!r} as key=value, or section.key=value.")
    recipe[key] = value
    # What is not a TOML value is a bare word.
    with suppress(tomllib.TOMLDecodeError):
        recipe[key] = tomllib.loads(f"value = {value}")["value"]
