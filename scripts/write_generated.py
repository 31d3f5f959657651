"""Writes the files that follow from the tables of options and fields.  Build the tests first."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SIMPLE_HINTS = {
    "boolean": "bool",
    "integer": "int",
    "number": "float",
    "string": "str",
    "array": "Sequence[Any]",
    "object": "Mapping[Any, Any]",
}
# Engine.generate() has an argument of its own for the first, and no use for the others.
NOT_KEYWORDS = {"messages", "n", "stream", "verbosity", "web_search_options"}
HINTS = '''"""The keywords of engines and requests. scripts/write_generated.py writes this file."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class EngineOptions(TypedDict, total=False):
    """As on the command line. Sizes are in bytes."""

{options}

class Fields(TypedDict, total=False):
    """As in a body for /v1/chat/completions."""

{fields}'''


def hint(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        choices = [hint(one) for one in schema["anyOf"] if one.get("type") != "null"]
        return " | ".join(dict.fromkeys(choices))
    if "enum" in schema:
        return "Literal" + json.dumps([value for value in schema["enum"] if value is not None])
    kind = schema.get("type", "object")
    return SIMPLE_HINTS[kind[0] if isinstance(kind, list) else kind]


def members(schemas: dict[str, Any], text: str) -> str:
    hints = {name: hint(schema) for name, schema in schemas.items() if name not in NOT_KEYWORDS}
    return "".join(f"    {name}: {text if h == 'str' else h}\n" for name, h in hints.items())


def generated(driver: Path) -> dict[Path, str]:
    tables = json.loads(subprocess.run([driver], check=True, capture_output=True).stdout)
    options = members(tables["options"], "str | os.PathLike[str]")
    hints = HINTS.format(options=options, fields=members(tables["fields"], "str"))
    return {ROOT / "docs/openapi.json": tables["openapi"], ROOT / "python/culet/_fields.py": hints}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=ROOT / "build")
    for path, text in generated(parser.parse_args().build / "describe_fields").items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
