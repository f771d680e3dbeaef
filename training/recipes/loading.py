"""Finding a recipe, and changing it from the command line."""

import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from app.screening.refusal import Refusal
from training.recipes.schema import Recipe

Keys: TypeAlias = dict[str, Any]
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(
    name: str, changes: Iterable[str] = (), adapt: Callable[[Keys], Keys] | None = None
) -> Recipe:
    """`name` is a built-in recipe or a TOML file. A change reads `key=value`.

    `shipped` has a section for each network, and the papers' recipes are one network's section.
    `quick` holds changes to a bundle's own sections, and `adapt` makes them.
    """
    keys = read_keys(name)
    for change in changes:
        _apply(change, keys)
    general = {key: keys.pop(key) for key in Recipe.model_fields if key in keys}
    if (kind := general.get("kind")) == "shipped":
        networks = {network: section for network, section in keys.items() if section is not False}
    else:
        networks = adapt(keys) if kind == "quick" and adapt else {str(kind): keys}
    try:
        return Recipe.model_validate(general | {"networks": networks})
    except ValidationError as error:
        skipped = 1 if kind == "shipped" else 2
        causes = dict.fromkeys(
            f"{'.'.join(map(str, e['loc'][skipped:] or e['loc'][-1:]))}: {e['msg']}"
            for e in error.errors()
        )
        raise Refusal(
            "invalid_recipe", f"The recipe {name} is not valid. {'; '.join(causes)}"
        ) from error


def read_keys(name: str) -> Keys:
    """A recipe has all the keys that it leaves out of the one that it `extends`, or its `kind`."""
    path, known = BUILT_IN.get(name, Path(name)), ", ".join(BUILT_IN)
    if not path.is_file():
        raise Refusal(
            "unknown_recipe", f"No recipe {name!r}. Give a TOML file, or one of: {known}."
        )
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise Refusal("invalid_recipe", f"{path} is not valid TOML: {error}") from error
    if (base := str(keys.pop("extends", keys.get("kind")))) not in BUILT_IN:
        raise Refusal("invalid_recipe", f"{path} must have `extends` with one of: {known}.")
    if base == name:
        return keys
    return merged(read_keys(base), keys) if base == "shipped" else read_keys(base) | keys


def merged(base: Keys, own: Keys) -> Keys:
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in own.items()
    }


def _apply(change: str, keys: Keys) -> None:
    path, equals, value = change.partition("=")
    *sections, key = path.strip().split(".")
    for section in sections:
        keys = keys.setdefault(section, {}) if isinstance(keys, dict) else keys
    if not equals or not isinstance(keys, dict):
        raise Refusal("invalid_recipe", f"Write {change!r} as key=value, or section.key=value.")
    keys[key] = value
    # What is not a TOML value is a bare word.
    with suppress(tomllib.TOMLDecodeError):
        keys[key] = tomllib.loads(f"value = {value}")["value"]
