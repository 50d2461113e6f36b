"""The manual's examples run and print what it shows, and its reference is complete."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import nestnet

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: A python block, and the text block straight after it, if any, which shows what it prints.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)")


def words_and_numbers(text):
    """Line breaks and last digits may differ between processors, and R² between terminals."""
    parts = NUMBER.split(text.replace("^2", "²"))
    numbers = [float(number.replace(",", "")) for number in parts[1::2]]
    return "#".join(parts[::2]).split(), numbers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_the_page_shows(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python")
    for example in examples:
        code, shown = example.groups()
        # The padding gives a traceback the page's own line numbers.
        padding = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(padding + code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if shown is not None:
            (words, numbers), expected = words_and_numbers(printed), words_and_numbers(shown)
            advice = f"The example at line {len(padding)} now prints:\n{printed}"
            assert words == expected[0], advice
            assert numbers == pytest.approx(expected[1], rel=2e-3), advice


@pytest.mark.parametrize("name", nestnet.__all__)
def test_the_reference_has_every_public_name_and_parameter(name):
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", reference))))
    public, names = getattr(nestnet, name), {name}
    is_result = dataclasses.is_dataclass(public) and not issubclass(
        public, nestnet.PenalisedCV | nestnet.TimeFolds
    )
    if not is_result and public is not nestnet.DiagnosticWarning:
        names |= inspect.signature(public).parameters.keys()
    assert names - quoted == set()
