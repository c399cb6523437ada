"""What users type on the command line, as values."""

import ast
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def assignments(pairs: Iterable[str] | None) -> dict[str, Any]:
    """`name=value` pairs. A value is a Python or JSON literal, `@file` for that file's text, or else plain text."""
    options = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name.isidentifier():
            raise ValueError(f"An option is written name=value, not {pair!r}.")
        options[name] = Path(text[1:]).read_text("utf-8-sig") if text.startswith("@") else _literal(text)
    return options


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text
