"""Settings shared by every test."""

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--redraw", action="store_true", help="keep the figures that the manual draws")


def pytest_collection_modifyitems(items):
    """A `DiagnosticWarning` fails a test, unless the test is marked `unhealthy`."""
    for item in items:
        if item.get_closest_marker("unhealthy"):
            item.add_marker(pytest.mark.filterwarnings("ignore::nestnet.DiagnosticWarning"))
