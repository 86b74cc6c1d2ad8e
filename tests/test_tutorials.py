"""Each tutorial runs as written, and shows the output and the figure that it gives."""

import io
import re
import sys
from pathlib import Path

import pytest

TUTORIALS = sorted((Path(__file__).parent.parent / "docs" / "tutorials").glob("*.md"))


def normalize_spaces(text):
    return " ".join(text.split())


def run_console_block(ocsvm, monkeypatch, block):
    """An ellipsis stands for output that the page leaves out."""
    for command, shown in re.findall(r"\$ ocsvm (.*)\n((?:[^$].*\n)*)", block):
        arguments, _, input_path = command.partition(" < ")
        if input_path:
            content = io.BytesIO(Path(input_path).read_bytes())
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(content))
        result = ocsvm(arguments)
        actual = normalize_spaces(result.out + result.err)
        for part in re.split("[…\n]", shown):
            assert normalize_spaces(part) in actual, command


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_tutorial_gives_its_output_and_figure(ocsvm, monkeypatch, page):
    text, names = page.read_text(), {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            Path(re.search(r"`(\w+\.yaml)`", text)[1]).write_text(block)
        else:
            run_console_block(ocsvm, monkeypatch, block)
    (figure,) = re.findall(r"!\[.*\]\((.*)\)", text)
    assert list(Path().glob(f"*/{figure}"))
