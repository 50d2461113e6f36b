//! The data and the settings that many fits share.

use std::sync::Arc;

use crate::Control;
use crate::data::{ColumnCache, Columns, Matrix, Rows};
use crate::design::Rounded;
use crate::error::{Result, require};
use crate::family::{Family, Outcomes, Sample};
use crate::score::Metric;
use crate::settings::{Impute, Settings};
use crate::summary::{Middle, Moments, Need, Summary, Sums};

/// The most columns of sparse data for which a Gram matrix is quicker than the rows.
const SPARSE_GRAM: usize = 1200;
/// The same for packed calls.
const CALLS_GRAM: usize = 1000;
/// With fewer rows to a column, several responses are tuned up to three times as fast by sweeps on
/// the rows. The two are level on 4,500 × 1,000.
const ROWS_FOR_RESPONSES: usize = 4;

/// Data whose rows are divided into *cells*. Every training and test set is a union of cells.
pub struct Problem<'a> {
    pub(crate) x: Matrix<'a>,
    pub(crate) outcomes: Outcomes<'a>,
    pub(crate) settings: Settings,
    labels: &'a [u32],
    /// The number of rows in each cell.
    sizes: Vec<usize>,
    /// What is known of each cell, from its own rows, once a training set has been merged from it.
    pub(crate) summaries: Vec<Summary>,
    pub(crate) cache: ColumnCache<'a>,
}

impl<'a> Problem<'a> {
    /// `labels` gives the cell of each row, counting from 0.
    ///
    /// # Errors
    /// If the lengths of the arrays disagree, or a class code is out of range.
    pub fn new(
        x: Matrix<'a>,
        outcomes: Outcomes<'a>,
        labels: &'a [u32],
        settings: Settings,
    ) -> Result<Self> {
        let (n, p, family) = (x.rows(), x.columns(), settings.family);
        require(n > 0 && labels.len() == n, "there must be rows, each with a cell label")?;
        let suits = match outcomes.y.len() / n {
            parts if family.is_cox() => parts == 2 || parts == 4,
            parts => parts == 1 || (parts > 1 && family.classes().is_none()),
        };
        let whole = outcomes.y.len().is_multiple_of(n * family.responses());
        require(suits && whole, "y has the wrong length")?;
        let has = |values: Option<&[f64]>, len| values.is_none_or(|values| values.len() == len);
        require(has(outcomes.weights, n), "weights has the wrong length")?;
        require(has(outcomes.offset, n * family.outputs()), "offset has the wrong length")?;
        let Settings { penalty_factor, bounds, incomplete, groups, .. } = &settings;
        let lengths = [penalty_factor.len(), bounds.len(), incomplete.len(), groups.len()];
        let per_column = lengths.iter().all(|&len| len == 0 || len == p);
        require(per_column, "a setting must have a value per column")?;
        settings.metrics.iter().try_for_each(|metric| metric.check(family))?;
        if let Some(classes) = family.classes() {
            let shares = family == Family::Binomial;
            let is_code =
                |y: &f64| (0.0..=classes as f64 - 1.0).contains(y) && (shares || y.fract() == 0.0);
            require(outcomes.y.iter().all(is_code), "y must hold class codes")?;
        }
        let mut sizes = vec![0; labels.iter().max().map_or(0, |&last| last as usize + 1)];
        labels.iter().for_each(|&cell| sizes[cell as usize] += 1);
        let summaries = sizes.iter().map(|_| Summary::default()).collect();
        Ok(Self { cache: ColumnCache::new(&x), x, outcomes, settings, labels, sizes, summaries })
    }

    pub(crate) fn targets(&self) -> usize {
        let family = self.settings.family;
        if family.is_cox() {
            1
        } else {
            self.outcomes.y.len() / (self.x.rows() * family.responses())
        }
    }

    /// Every cell but those `left_out`.
    #[must_use]
    pub fn cells_except(&self, left_out: &[u32]) -> Vec<u32> {
        let marks = self.mark(left_out);
        (0..marks.len() as u32).filter(|&cell| !marks[cell as usize]).collect()
    }

    /// For each cell, whether it is among `cells`.
    fn mark(&self, cells: &[u32]) -> Vec<bool> {
        let mut marks = vec![false; self.sizes.len()];
        let known = cells.iter().map(|&cell| cell as usize).filter(|&cell| cell < self.sizes.len());
        known.for_each(|cell| marks[cell] = true);
        marks
    }

    /// The number of rows in `cells`, whatever they weigh.
    pub(crate) fn size(&self, cells: &[u32]) -> usize {
        cells.iter().filter_map(|&cell| self.sizes.get(cell as usize)).sum()
    }

    /// The rows of `cells` that weigh anything, in order.
    pub(crate) fn rows_of(&self, cells: &[u32]) -> Vec<u32> {
        let chosen = self.mark(cells);
        // Without a branch, which shuffled folds would make unpredictable.
        let (mut rows, mut count) = (vec![0; self.size(cells) + 1], 0);
        for (row, &cell) in self.labels.iter().enumerate() {
            rows[count] = row as u32;
            count += usize::from(chosen[cell as usize]);
        }
        rows.truncate(count);
        if let Some(weights) = self.outcomes.weights {
            rows.retain(|&row| weights[row as usize] > 0.0);
        }
        rows
    }

    pub(crate) fn sample(&self, target: usize, rows: &[u32]) -> Sample {
        self.outcomes.sample(self.settings.family, self.x.rows(), target, rows)
    }

    /// The moments of each of `sets` of cells.
    pub(crate) fn moments_of<'c>(
        &self,
        sets: impl Iterator<Item = &'c [u32]>,
        control: &Control,
    ) -> Result<Vec<Moments>> {
        let rows: Vec<_> = sets.map(|cells| Rows::new(&self.x, self.rows_of(cells))).collect();
        let parts = rows
            .iter()
            .map(|rows| (rows, (0..self.targets()).map(|target| self.sample(target, rows.list()))));
        Moments::of_each(parts, &self.settings, control)
    }

    /// Makes the summaries of `cells`. The work is done before a slot is claimed, since it may run
    /// other work on this thread.
    pub(crate) fn summarise(&self, cells: &[u32], need: Need, control: &Control) -> Result<()> {
        for &cell in cells.iter().filter(|_| self.settings.impute == Some(Impute::Median)) {
            let rows = Rows::new(&self.x, self.rows_of(&[cell]));
            let middles = Middle::of_each(&rows, &self.outcomes.weights_of(rows.list()));
            self.summaries[cell as usize].middles.get_or_init(|| middles);
        }
        if need != Need::Moments {
            return cells.iter().try_for_each(|&cell| self.sum_and_round(cell, need, control));
        }
        for (&cell, moments) in cells.iter().zip(self.moments_of(cells.chunks(1), control)?) {
            self.summaries[cell as usize].moments.get_or_init(|| moments);
        }
        Ok(())
    }

    fn sum_and_round(&self, cell: u32, need: Need, control: &Control) -> Result<()> {
        let summary = &self.summaries[cell as usize];
        let rows = Rows::new(&self.x, self.rows_of(&[cell]));
        let weights = self.outcomes.weights_of(rows.list());
        if !summary.has(Need::Sums) {
            let sums = Sums::of_rows(&rows, &weights).into();
            summary.sums.get_or_init(|| sums);
        }
        if let Some(sums) = summary.sums.get().filter(|_| need == Need::Rounded) {
            let index: Vec<u32> = self.x.rounded().flatten().map(|j| j as u32).collect();
            let (center, sizes) = index.iter().map(|&j| sums.moments(j as usize)).unzip();
            let total: f64 = weights.iter().sum();
            let roots = weights.iter().map(|weight| (weight / total).sqrt()).collect();
            let rounded =
                Rounded::new(&rows, roots, Columns { center, ..Columns::raw(index) }, sizes);
            summary.rounded.get_or_init(|| Arc::new(rounded));
        }
        control.check()
    }

    /// Whether the training set `cells` is fitted from its cross-products. Like every choice of
    /// method, this depends on shapes and settings alone.
    pub(crate) fn is_tall(&self, cells: &[u32]) -> bool {
        let p = self.x.columns();
        let suits = !self.x.is_sparse() || (p <= SPARSE_GRAM && self.settings.impute.is_none());
        let suits = suits && self.x.packed() <= CALLS_GRAM;
        let rows = p * if self.settings.family.responses() > 1 { ROWS_FOR_RESPONSES } else { 1 };
        self.settings.family.is_least_squares() && rows <= self.size(cells) && suits
    }

    /// Whether what it needs to know is merged from the summaries of its cells, which are kept.
    pub(crate) fn merges(&self, cells: &[u32]) -> bool {
        // How much of sparse X is stored depends on the values of held-out rows, so it has no say.
        let dense = if self.x.is_sparse() { 0 } else { self.x.stored() / 4 };
        // The summaries may take a quarter of the room of X, or 128 MB. Cross-products may take
        // 512 MB, since making them for each leg of each set is 3 to 6 times slower on 2,000 columns.
        let floor = if self.is_tall(cells) { 64 << 20 } else { 16 << 20 };
        let affordable = self.summary_size(cells) <= dense.max(floor);
        let plain =
            (!self.x.is_sparse() || self.is_tall(cells)) && self.settings.class_weight.is_none();
        plain && affordable && 8 * cells.len() <= self.size(cells)
    }

    /// Whether the Gaussian scores follow from the moments of the predictions and of y. Those of y
    /// are taken less the offset, which changes a correlation and no squared error.
    pub(crate) fn has_quadratic_scores(&self) -> bool {
        self.settings.metrics.iter().all(|&metric| match metric {
            Metric::Correlation => self.outcomes.offset.is_none(),
            _ => matches!(metric, Metric::Deviance | Metric::Mse),
        })
    }

    /// Whether the test set `cells` of the training set `train` is scored from its summary.
    pub(crate) fn tests_by_moments(&self, train: &[u32], cells: &[u32]) -> bool {
        let pays = cells.len() == 1 && self.size(cells) > self.x.columns();
        pays && self.has_quadratic_scores() && self.is_tall(train) && self.merges(train)
    }

    /// Whether its columns are checked on rounded copies of its cells, rather than on one of its own.
    /// Fills differ between training sets, and small cells would cost more in centres than in rows.
    pub(crate) fn shares_rounded(&self, cells: &[u32]) -> bool {
        let (p, n) = (self.x.columns(), self.size(cells));
        // A path on fewer columns makes no scans, and one on taller data loads every column.
        let wide = p > 128 && n < 12 * p && !self.is_tall(cells) && self.x.packed() == 0;
        wide && self.settings.impute.is_none() && self.merges(cells) && n >= 16 * cells.len()
    }

    /// The number of values in the summaries that the training set `cells` would be merged from.
    pub(crate) fn summary_size(&self, cells: &[u32]) -> usize {
        let p = self.x.columns();
        self.sizes.len() * p * if self.is_tall(cells) { p * self.markers() } else { 4 }
    }

    /// How many times larger cross-products may be for the columns that mark missing values.
    pub(crate) fn markers(&self) -> usize {
        if self.settings.impute.is_some() { 4 } else { 1 }
    }
}
