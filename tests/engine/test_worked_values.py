"""Cases small enough to work out on paper."""

import numpy as np
import pytest

from nestnet import Curve, LassoCV, RidgeCV, nested_cv
from tests.support.comparisons import codes
from tests.support.problems import simulate


def test_a_held_out_row_is_scaled_by_the_training_rows_alone():
    model = RidgeCV(lambdas=[1], convention="textbook")
    result = nested_cv(model, [[-4], [-2], [6]], [0, 2, 1.25], cv=[([0, 1], [2])])
    assert result.model.center_ == pytest.approx([-3])
    assert result.model.scale_ == pytest.approx([np.sqrt(2)])
    assert result.predictions == pytest.approx([np.nan, np.nan, 5.5], nan_ok=True)
    assert result.score == pytest.approx(18.0625)


def test_a_curve_pools_held_out_squared_errors_with_penalties_descending():
    predictions = np.transpose([[1, 1, 1, 4, 3, 4], [1, 2, 2, 3, 4, 2], [0, 0, 1, 1, 1, 1]])
    curve = Curve.from_predictions(
        [2, 1, 3, 2, 4, 3], predictions, [0.1, 1, 10], [0, 0, 1, 1, 2, 2]
    )
    assert curve.lambdas == pytest.approx([10, 1, 0.1])
    assert curve.mean == pytest.approx([23 / 6, 5 / 6, 11 / 6])
    assert curve.fold_scores == pytest.approx(np.array([[2.5, 1, 0.5], [2.5, 1, 4], [6.5, 0.5, 1]]))
    assert curve.se == pytest.approx([4 / 3, 1 / 6, np.sqrt(43) / 6])
    assert curve.lambdas[curve.select("min")] == 1


@pytest.mark.parametrize(("weighting", "expected"), [("observation", 3), ("fold", 4)])
def test_uneven_folds_are_pooled_by_observation_or_by_fold(weighting, expected):
    errors = np.array([[1], [1], [2], [0], [3]])
    curve = Curve.from_predictions(np.zeros(5), errors, [1], [0, 0, 1, 1, 2], weighting=weighting)
    assert curve.mean == pytest.approx([expected])


def test_one_validation_fold_has_a_winner_but_no_standard_error():
    curve = Curve.from_predictions([0, 2], [[0.8, 1], [1.2, 1]], [2, 1], [0, 0])
    assert curve.mean == pytest.approx([0.64, 1])
    assert curve.select("min") == 0
    assert np.isnan(curve.se).all()
    with pytest.raises(ValueError, match="1se"):
        curve.select("1se")


def test_the_inner_winner_is_assessed_on_the_outer_rows():
    # Rows 0 and 1 give the line 5 + (1 - λ)x. Rows 2 and 3 lie √0.8 above 5 + x, so they score
    # 0.8 + λ². The refit on all four is 5 + √0.8/2 + x, which rows 4 and 5 meet at 4.5 and 5.5.
    miss = np.sqrt(0.8)
    x = np.array([-1, 1, -1, 1, -0.5 - miss / 2, 0.5 - miss / 2])
    y = [4, 6, 4 + miss, 6 + miss, 4, 6]
    model = LassoCV(lambdas=[0, np.sqrt(0.15)], cv=[([0, 1], [2, 3])])
    result = nested_cv(model, x[:, None], y, cv=[([0, 1, 2, 3], [4, 5])])
    (fold,) = result.folds
    assert fold.model.curve_.mean == pytest.approx([0.95, 0.80])
    assert fold.model.lambda_ == 0
    assert fold.predictions == pytest.approx([4.5, 5.5])
    assert result.tuning_score == pytest.approx(0.80)
    assert result.score == pytest.approx(0.25)


def test_two_batches_can_be_tuned_on_but_not_nested():
    problem = simulate(shape=(12, 3)).but(groups=np.repeat(["a", "b"], 6))
    model = problem.fit()
    assert len(model.folds_) == 2
    assert "few_groups" in codes(model)
    with pytest.raises(ValueError, match=r"(?s)(?=.*group)(?=.*tun)"):
        problem.assess()
