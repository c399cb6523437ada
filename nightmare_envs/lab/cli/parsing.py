"""What users type after a flag, as values."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nightmare_envs.lab.settings.run import Options
from nightmare_envs.lab.settings.values import literal, split


def assignments(pairs: Iterable[str] | None) -> Options:
    """`name=value` pairs. A value is a Python or JSON literal, `@file` for that file's text, or else plain text."""
    return {name: _value(text) for name, text in _pairs(pairs, "name=value")}


def sweeps(pairs: Iterable[str] | None) -> dict[str, list[object]]:
    """`name=value,value` pairs."""
    return {name: [_value(part) for part in split(text) if part] for name, text in _pairs(pairs, "name=value,value")}


def config_files(given: list[str] | None) -> str | dict[str, str] | None:
    """One file or folder; or several files, each as `algorithm=file` or named for its algorithm."""
    if not given or (len(given) == 1 and ("=" not in given[0] or Path(given[0]).exists())):
        return given[0] if given else None
    return {name or Path(file).stem: file for name, _, file in (text.rpartition("=") for text in given)}


def _pairs(pairs: Iterable[str] | None, form: str) -> Iterator[tuple[str, str]]:
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        name = name.replace("-", "_")
        if not equals or not all(word.isidentifier() for word in name.replace(":", ".").split(".")):
            raise ValueError(f"An option is written {form}, not {pair!r}.")
        yield name, text


def _value(text: str) -> object:
    return Path(text[1:]).expanduser().read_text("utf-8-sig") if text.startswith("@") else literal(text)
