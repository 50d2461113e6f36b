"""Settings shared by every test."""

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

#: Tests that count as marked `unhealthy`.
UNHEALTHY = {
    "test_a_leaky_outer_split_is_an_error_but_a_leaky_tuning_split_is_reported",
    "test_a_permutation_that_cannot_be_scored_counts_against_the_model",
    "test_a_selector_works_where_the_columns_are_kept",
    "test_default_models_pass_the_estimator_checks",
    "test_held_out_rows_cannot_change_the_fold_model",
}


def pytest_collection_modifyitems(items):
    """A `DiagnosticWarning` fails a test, unless the test is marked `unhealthy`."""
    for item in items:
        if item.get_closest_marker("unhealthy") or item.originalname in UNHEALTHY:
            item.add_marker(pytest.mark.filterwarnings("ignore::nestnet.DiagnosticWarning"))
