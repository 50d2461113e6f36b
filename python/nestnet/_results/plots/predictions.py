"""The views of predictions against what was observed, for a nested run or an external cohort."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from nestnet._display.canvas import COLOURS, Axes, View, diagonal, finish, literal, subtitle
from nestnet._families.horizon_scores import check_horizons, read_horizons
from nestnet._results.curves import Forecast
from nestnet._results.plots.probabilities import PROBABILITY_PLOTS
from nestnet._results.plots.survival import plot_survival
from nestnet._results.predicted import Predicted


def prediction_views(predicted: Predicted, kind: str | None, horizon: Any) -> dict[str, View]:
    """The views that apply. `kind` is the one that was asked for, if any."""
    family, horizons = predicted.model.family, horizons_to_draw(predicted, kind, horizon)
    views: dict[str, View] = {}
    for name in (*family.views, *(PROBABILITY_PLOTS if horizons else ())):
        if name in PROBABILITY_PLOTS:
            views[name] = partial(_probabilities, predicted, horizons, name)
        else:
            views[name] = partial(_PLOTS[name], predicted)
    return views


def horizons_to_draw(predicted: Predicted, kind: str | None, horizon: Any) -> Sequence[float]:
    family = predicted.model.family
    if horizon is not None:
        horizons = read_horizons(horizon, family, "horizon")
        check_horizons(horizons, predicted.y, "horizon")
        return horizons
    # The last times of follow-up can be scored in some folds, yet have no curve.
    drawn = [*filter(predicted.reaches, predicted.horizons)]
    if family.has_hazard and kind in tuple(PROBABILITY_PLOTS) and not drawn:
        raise ValueError(
            f"The {kind!r} plot of a Cox model is of the risk by some time, well within follow-up. "
            "Pass that as horizon=."
        )
    return drawn


def _probabilities(predicted: Predicted, horizons: Sequence[float], kind: str, ax: Axes) -> str:
    return plot_forecasts(predicted, predicted.forecasts(horizons), kind, ax)


def plot_forecasts(predicted: Predicted, forecasts: Sequence[Forecast], kind: str, ax: Axes) -> str:
    caption, classes = PROBABILITY_PLOTS[kind](forecasts, ax), predicted.model.classes
    ranks = kind in ("roc", "precision_recall")
    if ranks and forecasts[0].thresholds is not None:
        caption += " A ring marks the predicted labels."
    if classes is None:
        caption += " The outcome is an event by the time named, allowing for censoring."
    elif len(classes) > 2:
        caption += " Each class is set against the rest."
    if predicted.pooled and ranks:
        caption += " The report averages its area over folds, so the two differ a little."
    return _described(predicted, ax, caption, predicted.caution)


def _described(predicted: Predicted, ax: Axes, caption: str, caution: str | None = None) -> str:
    """Says, on the axes and in the caption, where the predictions come from."""
    source = predicted.source + ", weighted" * predicted.weighted
    subtitle(ax, source, caution)
    return f"{ax.get_title('left')}: {source}. {caption}" + f" Caution: {caution}." * bool(caution)


def _observed(predicted: Predicted, ax: Axes) -> str:
    y, predictions, weights = predicted.y, predicted.predictions, predicted.weights
    names = [None] if predicted.model.responses is None else predicted.model.responses.tolist()
    for k, (name, colour) in enumerate(zip(names, cycle(COLOURS), strict=False)):
        ax.scatter(
            predictions.reshape(len(y), -1)[:, k],
            y.reshape(len(y), -1)[:, k],
            s=np.clip(300 / len(y) ** 0.5, 3, 24) * np.clip(weights / weights.mean(), 0.1, 10),
            alpha=float(np.clip(20 / y.size**0.5, 0.1, 0.7)),
            color=colour,
            linewidths=0,
            rasterized=y.size > 5000,
            label=literal(name) if 1 < len(names) <= len(COLOURS) else None,
        )
    finite = predictions[np.isfinite(predictions)]
    diagonal(ax, finite.min(initial=y.min()), finite.max(initial=y.max()))
    ax.locator_params(nbins=4)
    r2 = predicted.scores.get("r2", np.nan)
    finish(ax, "Predictions" + f", R² = {r2:.2f}" * bool(np.isfinite(r2)), "Predicted", "Observed")
    sizes = " A point's area follows its weight." * predicted.weighted
    return _described(predicted, ax, f"The diagonal is perfect.{sizes}")


_PLOTS = {"predictions": _observed, "survival": plot_survival}
