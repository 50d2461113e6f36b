"""`to_html` writes one page that needs nothing else, and in which users' text stays text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from nestnet import compare, evaluate
from tests.support.problems import LAMBDAS, simulate

NAMES = ["<b>age</b>", r"$\nonsense$", "<script>a()</script>", '"><img src=x>', "年齢\x01", "&amp;"]
LABELS = np.array(["</title><i>no", "$1 <b>& $2"])
TAGS = {"html", "head", "meta", "title", "style", "body", "h1", "h2", "section", "div", "b"}
TAGS |= {"table", "tr", "th", "td", "figure", "img", "figcaption"}
PROBLEM = simulate("binomial")
PROBLEM = PROBLEM.but(X=pd.DataFrame(PROBLEM.X, columns=NAMES), y=LABELS[PROBLEM.y])
SMALL = {"lambdas": LAMBDAS[-2:], "l1_ratio": 0.05}


class Page(HTMLParser):
    def __init__(self, result, file):
        super().__init__()
        self.tags, self.text, self.figures = set(), "", []
        result.to_html(file)
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            kind, content = source.split(",")
            assert kind == "data:image/svg+xml;base64"
            self.figures.append(
                "".join(ElementTree.fromstring(base64.b64decode(content)).itertext())
            )

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_report_and_every_figure_with_users_text_as_text(tmp_path):
    result, style = PROBLEM.assess(SMALL, cv=3), dict(matplotlib.rcParams)
    windows = pyplot.get_fignums()
    page = Page(result, tmp_path / "page.html")
    assert page.tags == TAGS
    assert len(page.figures) == 8
    for heading in result.to_frame("summary")["section"]:
        assert heading in page.text
    for name in NAMES:
        assert name.replace("\x01", r"\x01") in page.text
        assert name.replace("\x01", r"\x01") in page.figures[5]
    assert f"{LABELS[0]}: AUC" in page.figures[1]
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (style, windows)


def test_a_comparison_has_a_page(tmp_path):
    problem = simulate()
    models = {name: problem.model(lambdas=[k + 0.1]) for k, name in enumerate(NAMES[:2])}
    page = Page(compare(models, problem.X, problem.y, cv=3), tmp_path / "page.html")
    assert page.tags == TAGS
    assert all(name in page.text and name in page.figures[1] for name in models)


def test_an_evaluation_has_a_page_that_is_the_same_every_time(tmp_path):
    problem = simulate()
    result = evaluate(problem.fit(**SMALL), problem.X, problem.y)
    assert "External validation" in Page(result, tmp_path / "a.html").text
    with matplotlib.rc_context({"text.color": "white", "text.usetex": True}):
        result.to_html(str(tmp_path / "b.html"))
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    with pytest.raises(FileNotFoundError, match="absent"):
        result.to_html(tmp_path / "absent" / "a.html")
