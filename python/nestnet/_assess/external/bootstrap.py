"""Confidence intervals for a fixed model's scores, from resampling rows or whole groups."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, islice

import numpy as np
from scipy.special import ndtr, stdtrit

from nestnet._assess.external.cohort import Cohort
from nestnet._assess.external.reweighted import reweighted
from nestnet._assess.scoring import has_row_losses
from nestnet._assess.units import Units
from nestnet._common.one_thread import one_thread
from nestnet._common.types import Floats, Mask
from nestnet._families.metrics import Metric, weighted_mean
from nestnet._families.pooling import effective_count, wilson
from nestnet._results.record import gain_of

Ends = tuple[float, float]
#: The most blocks of units that the jackknife leaves out in turn.
_BLOCKS = 100
#: A variance from few misranked pairs is often too small. So a share of pairs counts as at most
#: this many trials for each row of the rarest kind, as set on benches/external_coverage.py.
_TRIALS_A_ROW = 3
#: From this many rows, a resample spends most of its time without the GIL, so threads pay.
_MANY_ROWS = 5000
#: Resamples come in batches of about this many rows in all, which stay in the processor's cache.
_BATCH_ROWS = 2**16
#: The key of the gain's interval, among those of the metrics. No metric has this name.
_GAIN = "<gain>"


class Bootstrap:
    def __init__(self, units: Units, level: float, resamples: int, seed: int) -> None:
        #: The unit of each row that has weight. No other rows are resampled.
        self.units, self.count = units.codes[units.rows], units.count
        self.resamples, self._seed, size = resamples, seed, units.size(units.rows)
        #: Student's quantile, times the factor by which resampling understates a standard error.
        self.quantile = float(stdtrit(size - 1, (1 + level) / 2) * np.sqrt(size / (size - 1)))
        #: The share of the resamples beyond each end, which is the normal's beyond `quantile`.
        self._tail = float(ndtr(-self.quantile))

    def draws(self) -> Iterator[Floats]:
        """How often each unit is drawn, in batches of resamples × units. Every call agrees."""
        rng, count = np.random.default_rng(self._seed), self.count
        batch = max(_BATCH_ROWS // len(self.units), 1)
        for first in range(0, self.resamples, batch):
            drawn = rng.integers(count, size=(min(batch, self.resamples - first), count))
            drawn += count * np.arange(len(drawn))[:, None]
            yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(-1, count).astype(float)

    def each(self, statistic: Callable[[Floats], Floats], threads: int = 1) -> Floats:
        """From a statistic of a batch of `draws`, anything × resamples. Few are held at once."""
        draws, values = self.draws(), list[Floats]()
        with ThreadPoolExecutor(threads, "nestnet") as pool:
            while some := list(islice(draws, 8 * threads if threads > 1 else 1)):
                values += (pool.map if threads > 1 else map)(statistic, some)
        return np.concatenate(values, axis=-1)

    def of_ratios(self, tops: Floats, bottoms: Floats) -> Floats:
        """Studentized intervals for Σ top / Σ bottom, from ratios × rows to ratios × (low, high).

        Losses are skewed, so a low mean comes with a low variance. Dividing each resample's error
        by its own standard error allows for that, where percentiles would not.
        """
        a, b = (
            np.array([np.bincount(self.units, row) for row in rows]) for rows in (tops, bottoms)
        )
        a, b = a / (total := b.sum(axis=1, keepdims=True)), b / total
        ratios = a.sum(axis=1, keepdims=True)
        # Residuals are at most 1 in size, which keeps their squares in range in any units.
        scale = np.abs(e := a - ratios * b).max(axis=1, keepdims=True)
        e /= np.where(scale > 0, scale, 1.0)
        terms = np.array([e, b, e * e, e * b, b * b])
        se, sb, see, seb, sbb = self.each(lambda counts: terms @ counts.T)
        shift = se / sb
        spread = np.sqrt(np.maximum(see - 2 * shift * seb + shift**2 * sbb, 1e-30))
        t, tail = np.nan_to_num(se / spread), self._tail
        steps = np.quantile(t, [1 - tail, tail], axis=1, method="weibull").T
        return np.asarray(ratios - steps * scale * np.sqrt(terms[2].sum(axis=1, keepdims=True)))

    def of_share(self, share: float, resampled: Floats, fewest: float, most: float) -> Ends:
        """Wilson's interval, on as many trials as give the resamples' variance, up to `most`.

        A share of 0 or 1 has no variance, and counts as `fewest` trials.
        """
        variance = np.var(resampled[np.isfinite(resampled)])
        varies = variance > 1e-20 and 0 < share < 1
        trials = min(share * (1 - share) / variance, most) if varies else fewest
        return wilson(float(np.clip(share, 0, 1)), trials, self.quantile)

    def jackknife(self, statistic: Callable[[Mask], Floats]) -> Floats:
        """The margins of a statistic of the rows kept, for one that cannot take repeated rows."""
        count = min(self.count, _BLOCKS)
        blocks = (np.random.default_rng(self._seed).permutation(self.count) % count)[self.units]
        values = np.array([statistic(blocks != block) for block in range(count)])
        return np.asarray(self.quantile * np.sqrt((count - 1) * values.var(axis=0)))

    def of_distances(self, score: float, resampled: Floats) -> Ends:
        """As far on each side as the resamples stray, for a biased estimate such as a slope.

        Resamples repeat the bias, so their percentiles would double it.
        """
        distances = np.abs(resampled - score)
        reach = self.of_percentiles(np.r_[-distances, distances])[1]
        return score - reach, score + reach

    def of_percentiles(self, resampled: Floats) -> Ends:
        values = np.sort(resampled[~np.isnan(resampled)])
        at = max(int(self._tail * (len(values) + 1)) - 1, 0)
        return (float(values[at]), float(values[-1 - at])) if len(values) else (np.nan, np.nan)


def cohort_intervals(
    cohort: Cohort, bootstrap: Bootstrap, scores: Floats
) -> tuple[dict[str, Ends], Ends | None]:
    """The kind that suits each metric, and the gain. `scores` is (model, baseline) × metrics."""
    first = cohort.metrics[0]
    by_name = {metric.name: score for metric, score in zip(cohort.metrics, scores[0], strict=True)}
    scored = [metric for metric in cohort.metrics if np.isfinite(by_name[metric.name])]
    # An error rate may be 0, and then has no standard error to divide by.
    means = [m for m in scored if has_row_losses(cohort.data, m) and m.base != "error"]
    likelihoods = [m for m in scored if not cohort.can_repeat_rows(m)]
    others = [metric for metric in scored if metric not in means + likelihoods]
    gain = float(gain_of(first, scores[1, 0], scores[0, 0]))
    with_gain = first if np.isfinite(gain) else None
    with np.errstate(all="ignore"), one_thread():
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
    resampled = _resample(cohort, bootstrap, metrics, with_gain in metrics)
    # The effective numbers of units and of rows: among all the rows, and then those of each kind.
    sizes = [
        (cohort.units.size(part), effective_count(at, cohort.units.weights[part]))
        for part in (cohort.rows, *cohort.data.response.scarce(cohort.rows))
        if len(at := np.searchsorted(cohort.rows, part))
    ]
    ends: dict[str, Ends] = {}
    for metric, values in zip(metrics, resampled, strict=False):
        score = scores[metric.name]
        if metric == with_gain:
            ends[_GAIN] = bootstrap.of_percentiles(gain_of(metric, resampled[-1], values))
        if metric.limits == (0, 1):
            errors = metric.name == "error"
            fewest, in_rows = sizes[0] if errors else np.min(sizes, axis=0)
            most = in_rows * (_TRIALS_A_ROW if metric.pairwise else 1 if errors else np.inf)
            ends[metric.name] = bootstrap.of_share(score, values, fewest, most)
        elif metric.only_reported:
            ends[metric.name] = bootstrap.of_distances(score, values)
        else:
            ends[metric.name] = bootstrap.of_percentiles(values)
    return ends


def _resample(cohort: Cohort, bootstrap: Bootstrap, metrics: list[Metric], gain: bool) -> Floats:
    """(Each metric of the model, then the first of the baseline for a `gain`) × resamples."""
    rows, units = cohort.rows[cohort.order], bootstrap.units[cohort.order]
    wanted = [(metric, 0) for metric in metrics] + [(metrics[0], 1)] * gain
    at_once = [reweighted(cohort, metric, model, rows) for metric, model in wanted]

    @np.errstate(all="ignore")
    def measure(draws: Floats) -> Floats:
        counts = draws.take(units, 1)
        found = np.array([f(counts) if f else np.full(len(draws), np.nan) for f in at_once])
        for k in np.flatnonzero(np.isnan(found).any(axis=0)):
            drawn, left = rows.repeat(counts[k].astype(np.intp)), np.isnan(found[: len(metrics), k])
            if gain and np.isnan(found[-1, k]):
                found[[0, -1], k], left[0] = cohort.scores(metrics[:1], drawn)[:, 0], False
            if left.any():
                found[left.nonzero()[0], k] = cohort.scores([*compress(metrics, left)], drawn, 1)[0]
        return found

    shared = len(rows) >= _MANY_ROWS and not any(metric.is_users for metric in metrics)
    return bootstrap.each(measure, cohort.options.threads if shared else 1)


def _of_likelihoods(
    cohort: Cohort, bootstrap: Bootstrap, metrics: list[Metric], with_gain: Metric | None
) -> dict[str, Ends]:
    """A row that is drawn twice would be a tie in a partial likelihood, so rows are left out."""
    ends: dict[str, Ends] = {}
    for metric in metrics:

        def measure(kept: Mask, metric: Metric = metric) -> Floats:
            (score,), (baseline,) = cohort.scores(
                [metric], cohort.rows[cohort.order[kept[cohort.order]]]
            )
            return np.array([score, gain_of(metric, baseline, score)])

        score, gain = measure(np.ones(len(cohort.rows), bool))
        margin, of_gain = bootstrap.jackknife(measure)
        ends[metric.name] = max(score - margin, metric.limits[0]), score + margin
        if metric == with_gain:
            ends[_GAIN] = gain - of_gain, min(gain + of_gain, 1)
    return ends
