"""Gives each score of an external cohort the kind of bootstrap interval that suits it."""

import numpy as np

from nestnet._assess.external.bootstrap import Bootstrap, Ends
from nestnet._assess.external.cohort import Cohort
from nestnet._assess.scoring import has_row_losses
from nestnet._common.types import Floats, Rows
from nestnet._families.metrics import Metric, weighted_mean
from nestnet._families.pooling import effective_count
from nestnet._results.record import gain_of

#: A variance from few misranked pairs is often too small. So a share of pairs counts as at most
#: this many trials for each row of the rarest kind, as set on benches/external_coverage.py.
_TRIALS_A_ROW = 3
#: The key of the gain's interval, among those of the metrics. No metric has this name.
_GAIN = "<gain>"


def cohort_intervals(
    cohort: Cohort, bootstrap: Bootstrap, scores: Floats
) -> tuple[dict[str, Ends], Ends | None]:
    """By metric, and for the gain. `scores` is (model, baseline) × metrics."""
    first = cohort.metrics[0]
    by_name = {metric.name: score for metric, score in zip(cohort.metrics, scores[0], strict=True)}
    scored = [metric for metric in cohort.metrics if np.isfinite(by_name[metric.name])]
    # An error rate may be 0, and then has no standard error to divide by.
    means = [m for m in scored if has_row_losses(cohort.data, m) and m.base != "error"]
    likelihoods = [m for m in scored if cohort.data.family.needs_training_rows(m.base)]
    others = [metric for metric in scored if metric not in means + likelihoods]
    gain = float(gain_of(first, scores[1, 0], scores[0, 0]))
    with_gain = first if np.isfinite(gain) else None
    with np.errstate(all="ignore"):
        ends = _of_means(cohort, bootstrap, means, with_gain)
        ends |= _of_likelihoods(cohort, bootstrap, likelihoods, with_gain)
        ends |= _of_others(cohort, bootstrap, others, by_name, with_gain)

    def around(value: float, pair: Ends) -> Ends:
        return float(np.min([value, *pair])), float(np.max([value, *pair]))

    intervals = {m.name: around(by_name[m.name], ends[m.name]) for m in scored}
    return intervals, around(gain, ends[_GAIN]) if _GAIN in ends else None


def _of_means(
    cohort: Cohort, bootstrap: Bootstrap, metrics: list[Metric], with_gain: Metric | None
) -> dict[str, Ends]:
    """A mean loss, 1 − R² and 1 − gain are all ratios of sums."""
    weights = cohort.units.weights[cohort.rows]
    weights = weights / weights.sum()
    ratios: dict[str, tuple[Floats, Floats]] = {}
    for metric in metrics:
        losses, of_baseline = cohort.row_losses(metric)
        bottom = np.ones(len(losses))
        if metric.name == "r2":
            y = np.atleast_2d(cohort.data.response.observed(cohort.rows).T)
            bottom = np.mean((y - weighted_mean(y, weights)[:, None]) ** 2, axis=0)
        ratios[metric.name] = losses * weights, bottom * weights
        if metric == with_gain:
            ratios[_GAIN] = losses * weights, of_baseline * weights
    if not ratios:
        return {}
    tops, bottoms = map(np.array, zip(*ratios.values(), strict=True))
    bounds = bootstrap.of_ratios(tops, bottoms)
    bounds = np.maximum(bounds, np.where(tops.min(axis=1) < 0, -np.inf, 0)[:, None])
    found = dict(zip(ratios, bounds, strict=True))
    ends: dict[str, Ends] = {}
    for metric in metrics:
        if metric.base == "brier":
            found[metric.name] = np.minimum(found[metric.name], 1 + (cohort.eta.shape[1] > 1))
        ends[metric.name] = tuple(metric.from_base(found[metric.name], 1.0))
        if metric == with_gain:
            before, after = (metric.from_base(value, 1.0) for value in (1.0, found[_GAIN]))
            ends[_GAIN] = tuple(gain_of(metric, before, after))
    return ends


def _of_others(
    cohort: Cohort,
    bootstrap: Bootstrap,
    metrics: list[Metric],
    scores: dict[str, float],
    with_gain: Metric | None,
) -> dict[str, Ends]:
    if not metrics:
        return {}
    # Resamples keep the order of the predictions, which makes them quick to rank.
    order = np.argsort(cohort.eta[0, -1, cohort.rows], kind="stable")
    rows, units = cohort.rows[order], bootstrap.units[order]
    models = 1 + (with_gain in metrics)
    resampled = np.array(
        [cohort.scores(metrics, rows.repeat(counts[units]), models) for counts in bootstrap.draws()]
    )
    # The effective numbers of units and of rows: among all the rows, and then those of each kind.
    sizes = [
        (cohort.units.size(part), effective_count(at, cohort.units.weights[part]))
        for part in (cohort.rows, *cohort.data.response.scarce(cohort.rows))
        if len(at := np.searchsorted(cohort.rows, part))
    ]
    ends: dict[str, Ends] = {}
    for metric, values in zip(metrics, resampled.T, strict=True):
        score = scores[metric.name]
        if metric == with_gain:
            ends[_GAIN] = bootstrap.of_percentiles(gain_of(metric, values[1], values[0]))
        if metric.limits == (0, 1):
            errors = metric.name == "error"
            fewest, in_rows = sizes[0] if errors else np.min(sizes, axis=0)
            most = in_rows * (_TRIALS_A_ROW if metric.pairwise else 1 if errors else np.inf)
            ends[metric.name] = bootstrap.of_share(score, values[0], fewest, most)
        elif metric.only_reported:
            ends[metric.name] = bootstrap.of_distances(score, values[0])
        else:
            ends[metric.name] = bootstrap.of_percentiles(values[0])
    return ends


def _of_likelihoods(
    cohort: Cohort, bootstrap: Bootstrap, metrics: list[Metric], with_gain: Metric | None
) -> dict[str, Ends]:
    """A row that is drawn twice would be a tie in a partial likelihood, so rows are left out."""
    ends: dict[str, Ends] = {}
    for metric in metrics:

        def measure(kept: Rows, metric: Metric = metric) -> Floats:
            (score,), (baseline,) = cohort.scores([metric], cohort.rows[kept])
            return np.array([score, gain_of(metric, baseline, score)])

        (score, gain), (margin, of_gain) = measure(slice(None)), bootstrap.jackknife(measure)
        ends[metric.name] = max(score - margin, 0), score + margin
        if metric == with_gain:
            ends[_GAIN] = gain - of_gain, min(gain + of_gain, 1)
    return ends
