"""The manual's examples run and print what it shows, and its reference is complete."""

import doctest
import inspect
import re
import shutil
from pathlib import Path
from types import FunctionType

import matplotlib.pyplot as plt
import pytest

import nestnet

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
#: A python block, and the text block straight after it, if any, which shows what it prints.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
#: An image beside its page, which the page's own code draws.
FIGURE = re.compile(r"^!\[.*\]\(([\w-]+\.png)\)", re.MULTILINE)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)")


def words_and_numbers(text):
    """Line breaks and last digits may differ between processors, and R² between terminals."""
    parts = NUMBER.split(text.replace("^2", "²"))
    numbers = [float(number.replace(",", "")) for number in parts[1::2]]
    return "#".join(parts[::2]).split(), numbers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_run_and_print_what_the_page_shows(
    page, capsys, monkeypatch, tmp_path, pytestconfig
):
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
    plt.close("all")
    for figure in FIGURE.findall(text):
        assert (tmp_path / figure).is_file()
        if pytestconfig.getoption("redraw"):
            shutil.copy(tmp_path / figure, page.parent)


def test_the_manual_shows_the_rust_example_that_cargo_tests():
    example = (ROOT / "rust/core/examples/lasso.rs").read_text(encoding="utf-8")
    assert f"```rust\n{example}```" in (ROOT / "docs/building-on.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", nestnet.__all__)
def test_the_reference_has_every_public_name(name):
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    assert f"::: nestnet.{name}\n" in pages
    assert f"`{name}`" in (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")


# Splits and Encoding say that their other members are for nestnet's own use.
@pytest.mark.parametrize("name", sorted({*nestnet.__all__} - {"Splits", "Encoding"}))
def test_help_describes_every_parameter_attribute_and_method(name):
    public = getattr(nestnet, name)
    text = public.__doc__
    if inspect.isfunction(public):
        # Functions may refer to nested_cv and fit_many for the parameters that they share.
        text += "".join(
            other.__doc__
            for other in (nestnet.nested_cv, nestnet.fit_many, nestnet.PenalisedCV.fit)
            if f"`{other.__qualname__}`" in public.__doc__
        )
        undescribed = set(inspect.signature(public).parameters)
    else:
        ours = [kind for kind in public.__mro__ if kind.__module__.startswith("nestnet.")]
        undescribed = set(getattr(public, "__dataclass_fields__", ())) | {
            member
            for kind in ours
            for member, value in vars(kind).items()
            if isinstance(value, property | classmethod | FunctionType)
            and not inspect.getdoc(getattr(public, member))
        }
    # alpha_ only raises advice, and LassoCV and the like fix l1_ratio or joint.
    undescribed -= {*re.findall(r"\w+", text), "alpha_", "l1_ratio", "joint"}
    assert {member for member in undescribed if not member.startswith("_")} == set()


@pytest.mark.parametrize("name", ["Blocks", "Curve", "Genotypes", "Score"])
def test_the_examples_in_the_help_run(name):
    examples = doctest.DocTestFinder().find(getattr(nestnet, name), globs={})
    outcomes = [doctest.DocTestRunner().run(example) for example in examples]
    assert sum(outcome.attempted for outcome in outcomes) > 0
    assert sum(outcome.failed for outcome in outcomes) == 0
