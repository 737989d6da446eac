"""Jupyter notebooks."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from everwas.errors import InvalidInput
from everwas_pipelines.readers.decoding import decode_file
from everwas_pipelines.readers.markup import html_to_markdown
from everwas_pipelines.readers.notation import code_block
from everwas_pipelines.readers.results import Content, Note
from everwas_pipelines.readers.text import first_heading

# Most of a large notebook is its pictures.
_MAX_CHARACTERS = 200_000_000
_MAX_OUTPUT = 20_000
_INLINE_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]+")
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")
# What Python prints for an object that it cannot show as text, such as `<Figure size 640x480>`.
_PLACEHOLDER = re.compile(r"\[?<[^\n]*>\]?")


def read_notebook(file: BinaryIO) -> Content:
    """A notebook's prose, its code, and what the code printed."""
    source, notes = decode_file(file, _MAX_CHARACTERS)
    try:
        notebook = json.loads(source)
        if "worksheets" in notebook:
            raise InvalidInput("it is in a format from before 2015; open it in Jupyter and save it again")
        metadata = notebook.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get("language", "")
        blocks = [block for cell in notebook["cells"] for block in _cell_blocks(cell, language, notes)]
    except json.JSONDecodeError as error:
        raise InvalidInput(f"it is cut short or not JSON ({error.msg}: line {error.lineno})") from None
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise InvalidInput("it is JSON, but not a Jupyter notebook") from None
    text = "\n\n".join(filter(None, blocks))
    return Content(text, str(metadata.get("title") or first_heading(text)), notes=list(dict.fromkeys(notes)))


def _cell_blocks(cell: dict[str, Any], language: str, notes: list[Note]) -> Iterator[str]:
    source = _joined(cell.get("source", ""))
    if cell["cell_type"] != "code":
        yield _INLINE_IMAGE.sub("", source).strip()
        return
    if source.strip():
        yield code_block(source, language)
    for output in cell.get("outputs", []):
        yield _output_block(output, notes)


def _output_block(output: dict[str, Any], notes: list[Note]) -> str:
    data = output.get("data", {})
    if "text/markdown" in data:
        return _INLINE_IMAGE.sub("", _joined(data["text/markdown"])).strip()
    shown = html_to_markdown(_joined(data.get("text/html", "")))
    if shown:
        return shown
    if "ename" in output:
        printed = f"{output['ename']}: {output.get('evalue', '')}"
    else:
        printed = _joined(output.get("text") or data.get("text/plain", ""))
    # A progress bar overwrites its line, and only the last state stays on the screen.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in _TERMINAL_CODE.sub("", printed).split("\n")]
    printed = "\n".join(lines)
    if len(printed) > _MAX_OUTPUT:
        notes.append(Note(f"the middle of each output of over {_MAX_OUTPUT:,} characters was left out"))
        printed = f"{printed[: _MAX_OUTPUT // 2]}\n…\n{printed[-_MAX_OUTPUT // 2 :]}"
    return code_block(printed) if printed.strip() and not (data and _PLACEHOLDER.fullmatch(printed)) else ""


def _joined(text: str | list[str]) -> str:
    """A notebook stores a text as one string or as a list of lines. Half an emoji in it could not be sent as UTF-8."""
    return "".join(text).replace("\r\n", "\n").encode(errors="replace").decode()
