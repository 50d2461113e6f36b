"""The folds and data that an interval accepts, and those that it refuses."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

from tests.assess.intervals.problems import GROUPS, ORDER, interval, small


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        ("loo", GROUPS),
        (GroupKFold(4), GROUPS),
        (GROUPS, GROUPS),
        (KFold(5, shuffle=True, random_state=0), None),
        (RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), None),
    ],
)
def test_outer_folds_that_ignore_the_order_of_rows_are_accepted(cv, groups):
    low, high = interval(small().but(groups=groups), cv=cv)
    assert low < high


SURVIVAL = small("efron")


@pytest.mark.parametrize(
    ("problem", "settings", "keywords", "reason"),
    [
        *((small(), {}, {"interval": bad}, "between 0 and 1") for bad in (0, 95, True, "0.95")),
        (small(), {}, {"interval": np.nan}, "between 0 and 1"),
        (small().but(time=ORDER), {}, {}, "train on the future"),
        (small(), {}, {"cv": TimeSeriesSplit()}, "time-ordered"),
        (small(), {"cv": TimeSeriesSplit()}, {}, "time-ordered"),
        (small(), {}, {"cv": ORDER % 5}, "keep apart"),
        (small(), {}, {"cv": KFold(5)}, "keep apart"),
        (small(), {}, {"cv": [(ORDER[:60], ORDER[60:])]}, "keep apart"),
        (small().rows(ORDER[:19]), {}, {}, "20 rows .* there are 19"),
        (small().but(groups=ORDER % 12), {}, {}, "20 groups .* there are 12"),
        (small().but(sample_weight=1 + 99 * (ORDER < 5)), {}, {}, "they count as 6"),
        (small("binomial").but(y=ORDER < 9), {}, {}, "10 rows with each class"),
        (SURVIVAL.but(y=np.c_[SURVIVAL.y[:, 0], ORDER < 8]), {}, {}, "10 rows with an event"),
        (small().but(groups=ORDER % 60), {"weighting": "fold"}, {"cv": "loo"}, "uneven"),
    ],
)
def test_a_design_that_would_mislead_is_refused_before_any_fit(
    problem, settings, keywords, reason, fitted
):
    with pytest.raises(ValueError, match=reason):
        interval(problem, settings, **keywords)
    assert not fitted
