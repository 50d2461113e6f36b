//! Any family's loss on any design, evaluated from the rows a tile at a time.

mod blocks;
mod entry_wise;
mod hessian;
mod row_wise;

use std::ops::Range;

use super::{Blockwise, Coordinate, Costs, EntryWise, Hessian, Objective, RowWise, Scanner};
use crate::design::{Design, Scan};
use crate::family::Loss;
use crate::kernels::{Buffer, POINTS, Strided, axpy, dot, zeros};
use crate::parallel::{for_each, map_spans};

/// The values per row that a loss costs, beside the products.
const ROW_COST: usize = 24;
/// The same for a column of the Hessian, which is written out and weighed in full however few its
/// entries are. Dense products hide this. Set on frames with categories of 400 to 3,250 levels.
const COLUMN_COST: usize = 12;

#[derive(Clone)]
struct Tile {
    rows: Range<usize>,
    residual: Buffer,
    state: Buffer,
    frozen: Buffer,
    neg_gradient: Vec<f64>,
    loss: f64,
}

/// For each `POINTS` outputs, their coefficients on each slot that any of them uses.
type SharedTerms = Vec<Vec<(u32, [f64; POINTS])>>;

pub struct Likelihood<'a, 'd> {
    design: &'a mut (dyn Design + 'd),
    loss: Box<dyn Loss>,
    hessian: Hessian,
    centred: bool,
    tiles: Vec<Tile>,
    /// The working set, the slot of each coordinate, and the coordinates of each output.
    coordinates: Vec<Coordinate>,
    slots: Vec<u32>,
    spans: Vec<Range<usize>>,
    /// Each output's coordinates in the order in which they are summed, and their slots.
    visits: Vec<u32>,
    visited: Vec<u32>,
    /// The point that the tiles hold, if they hold one of this working set, and its terms.
    point: Option<Vec<f64>>,
    terms: Vec<Vec<(u32, f64)>>,
    /// Whether several outputs have the same dense columns, so that one pass serves them all.
    alike: bool,
    costs: Costs,
    inverse_root_weights: Vec<f64>,
    remembered: Vec<f64>,
    /// Points that were evaluated together before they were asked for, and their tiles.
    foreseen: Vec<(Vec<f64>, Vec<Tile>)>,
    /// The weak ridge on separated columns: by column, and by position in the working set.
    ridge: Vec<(u32, f64)>,
    ridge_at: Vec<(usize, f64)>,
}

impl<'a, 'd> Likelihood<'a, 'd> {
    pub fn new(
        design: &'a mut (dyn Design + 'd),
        loss: Box<dyn Loss>,
        (outputs, centred): (usize, bool),
        hessian: Hessian,
    ) -> Self {
        let tile = |rows: &Range<usize>| Tile {
            rows: rows.clone(),
            residual: zeros(outputs * rows.len()),
            state: zeros(loss.state_width() * rows.len()),
            frozen: zeros(loss.state_width() * rows.len()),
            neg_gradient: Vec::new(),
            loss: 0.0,
        };
        let inverse_root = |&weight: &f64| if weight > 0.0 { 1.0 / weight.sqrt() } else { 0.0 };
        Self {
            tiles: design.tiles().iter().map(tile).collect(),
            inverse_root_weights: loss.weights().iter().map(inverse_root).collect(),
            design,
            loss,
            hessian,
            centred,
            slots: Vec::new(),
            coordinates: Vec::new(),
            spans: vec![0..0; outputs],
            visits: Vec::new(),
            visited: Vec::new(),
            point: None,
            terms: vec![Vec::new(); outputs],
            alike: false,
            costs: Costs::default(),
            remembered: Vec::new(),
            foreseen: Vec::new(),
            ridge: Vec::new(),
            ridge_at: Vec::new(),
        }
    }

    /// Writes the slots and the values of each output's nonzero coefficients among `b`.
    fn write_terms(&self, b: &[f64], terms: &mut [Vec<(u32, f64)>]) {
        for (terms, span) in terms.iter_mut().zip(&self.spans) {
            // Without a branch, since zeros fall unpredictably.
            terms.resize(span.len() + 1, (0, 0.0));
            let mut count = 0;
            for (&slot, &j) in self.visited[span.clone()].iter().zip(&self.visits[span.clone()]) {
                terms[count] = (slot, b[j as usize]);
                count += usize::from(b[j as usize] != 0.0);
            }
            terms.truncate(count);
        }
    }

    /// The coefficients of up to `POINTS` points on the slots of one output that any of them uses.
    fn terms_of(&self, points: &[&[f64]], span: Range<usize>) -> Vec<(u32, [f64; POINTS])> {
        let term = |at: usize| {
            let value = |m: usize| points.get(m).map_or(0.0, |b| b[self.visits[at] as usize]);
            (self.visited[at], std::array::from_fn(value))
        };
        span.map(term).filter(|term| term.1 != [0.0; POINTS]).collect()
    }

    /// Empty unless the outputs are alike, and so can be taken as points of the first.
    fn shared_terms(&self, b: &[f64]) -> SharedTerms {
        let alike = self.spans.iter().filter(|_| self.alike);
        let outputs: Vec<_> = alike.map(|span| &b[span.clone()]).collect();
        outputs.chunks(POINTS).map(|points| self.terms_of(points, self.spans[0].clone())).collect()
    }

    /// Adds up, in order, the values that `part` gives for the tiles taken `together`.
    fn over_tiles(
        &self,
        together: usize,
        work: usize,
        part: impl Fn(Range<usize>) -> Vec<f64> + Sync,
    ) -> Vec<f64> {
        let mut parts = map_spans(self.tiles.len(), together, work, part).into_iter();
        let mut total = parts.next().expect("there are rows");
        parts.for_each(|part| axpy(1.0, &part, &mut total));
        total
    }

    /// Writes η on tile `t`, for each output in turn.
    fn predict(
        &self,
        t: usize,
        (terms, shared): (&[Vec<(u32, f64)>], &SharedTerms),
        etas: &mut [f64],
    ) {
        let len = etas.len() / self.spans.len();
        etas.fill(0.0);
        for (eta, terms) in etas.chunks_exact_mut(len).zip(terms).filter(|_| !self.alike) {
            self.design.predict(t, terms, eta);
        }
        for (etas, terms) in etas.chunks_mut(POINTS * len).zip(shared) {
            let mut all = zeros(POINTS * len);
            self.design.predict_many(t, terms, &mut all);
            etas.copy_from_slice(&all[..etas.len()]);
        }
    }

    /// Writes each coordinate's product with its output's vector on tile `t`, in the order of `visits`.
    fn cross(&self, t: usize, vectors: &[f64], out: &mut [f64]) {
        let len = vectors.len() / self.spans.len();
        if self.alike {
            let slots = &self.visited[self.spans[0].clone()];
            return self.design.cross(t, slots, Strided { data: vectors, len }, out);
        }
        for (vector, span) in vectors.chunks_exact(len).zip(&self.spans) {
            let (slots, out) = (&self.visited[span.clone()], &mut out[span.clone()]);
            self.design.cross(t, slots, Strided::single(vector), out);
        }
    }

    /// Evaluates the tiles at `b`, and adds their gradients up in the first.
    fn move_to(&mut self, b: &[f64]) {
        let (mut terms, mut tiles) =
            (std::mem::take(&mut self.terms), std::mem::take(&mut self.tiles));
        self.write_terms(b, &mut terms);
        if let Some(at) = self.foreseen.iter().position(|(point, _)| point == b) {
            for (tile, found) in tiles.iter_mut().zip(self.foreseen.swap_remove(at).1) {
                *tile = Tile { frozen: std::mem::replace(&mut tile.frozen, zeros(0)), ..found };
            }
        } else {
            let shared = self.shared_terms(b);
            for_each(&mut tiles, self.costs.evaluation, |t, tile| {
                self.predict(t, (&terms, &shared), &mut tile.residual);
                tile.loss =
                    self.loss.evaluate(tile.rows.clone(), &mut tile.residual, &mut tile.state);
                self.cross(t, &tile.residual, &mut tile.neg_gradient);
            });
        }
        let (total, others) = tiles.split_first_mut().expect("there are rows");
        others.iter().for_each(|tile| axpy(1.0, &tile.neg_gradient, &mut total.neg_gradient));
        (self.terms, self.tiles) = (terms, tiles);
        b.clone_into(self.point.get_or_insert_default());
    }

    fn output_of(&self, position: usize) -> usize {
        self.coordinates[position].output as usize
    }

    /// The residuals of all rows, for each output in turn.
    fn append_residuals(&self, out: &mut Vec<f64>) {
        for output in 0..self.spans.len() {
            for tile in &self.tiles {
                out.extend_from_slice(
                    &tile.residual[output * tile.rows.len()..][..tile.rows.len()],
                );
            }
        }
    }

    /// √(Σ r²/w) of each vector. By Cauchy-Schwarz it bounds Σ|z r| for a column of norm 1.
    fn sizes(&self, residuals: &[f64]) -> Vec<f64> {
        let size = |residual: &[f64]| {
            let scaled =
                residual.iter().zip(&self.inverse_root_weights).map(|(r, factor)| r * factor);
            let scaled: Vec<f64> = scaled.collect();
            dot(&scaled, &scaled).sqrt()
        };
        residuals.chunks_exact(self.inverse_root_weights.len()).map(size).collect()
    }
}

impl Objective for Likelihood<'_, '_> {
    fn hessian(&self) -> Hessian {
        self.hessian
    }

    fn select(&mut self, coordinates: &[Coordinate]) -> Costs {
        let columns: Vec<u32> = coordinates.iter().map(|coordinate| coordinate.column).collect();
        self.slots = self.design.load(&columns);
        self.foreseen.clear();
        let ridge_on = |(j, column): (usize, &u32)| {
            let at = self.ridge.binary_search_by_key(column, |term| term.0).ok()?;
            Some((j, self.ridge[at].1))
        };
        self.ridge_at = columns.iter().enumerate().filter_map(ridge_on).collect();
        if self.coordinates != coordinates {
            (self.coordinates, self.point) = (coordinates.to_vec(), None);
        }
        for (output, span) in self.spans.iter_mut().enumerate() {
            let first =
                |output: usize| coordinates.partition_point(|at| (at.output as usize) < output);
            *span = first(output)..first(output + 1);
        }
        let mut order: Vec<u64> = (0..)
            .zip(&self.slots)
            .map(|(j, &slot)| u64::from(self.design.rank(slot)) << 32 | j)
            .collect();
        self.spans.iter().for_each(|span| order[span.clone()].sort_unstable());
        (self.visited, self.visits) =
            order.iter().map(|&both| (self.slots[both as u32 as usize], both as u32)).unzip();
        self.tiles.iter_mut().for_each(|tile| tile.neg_gradient.resize(coordinates.len(), 0.0));
        let (pass, rows) = (self.design.cost(&self.slots), self.inverse_root_weights.len());
        let slots = |span: &Range<usize>| &self.visited[span.clone()];
        self.alike = self.spans.len() > 1
            && 2 * pass > coordinates.len() * rows
            && self.spans.windows(2).all(|pair| slots(&pair[0]) == slots(&pair[1]));
        // Blocked products reuse each element, and so run about three times as fast. It is twice
        // where each column must first go through the risk sets.
        let speed = if self.loss.couples_rows() { 2 } else { 3 };
        self.costs = Costs {
            rows,
            shared: self.alike,
            evaluation: 2 * pass + ROW_COST * rows * self.spans.len(),
            hessian_entry: 8 + pass / (speed * coordinates.len().max(1)),
            hessian_column: if self.design.is_dense() { 0 } else { COLUMN_COST * rows },
        };
        self.costs
    }

    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64 {
        if self.point.as_deref() != Some(b) {
            self.move_to(b);
        }
        let total = &self.tiles[0];
        self.visits
            .iter()
            .zip(&total.neg_gradient)
            .for_each(|(&j, &value)| neg_gradient[j as usize] = value);
        let mut loss = self.tiles.iter().map(|tile| tile.loss).sum();
        for &(j, ridge) in &self.ridge_at {
            neg_gradient[j] -= ridge * b[j];
            loss += 0.5 * ridge * b[j] * b[j];
        }
        loss
    }

    fn foresee(&mut self, points: &[Vec<f64>]) {
        self.foreseen.clear();
        // Several outputs already share their passes, and a pass for few points costs as much as for all.
        if self.spans.len() == 1 {
            let worthwhile = points.chunks(POINTS).filter(|points| points.len() > 2);
            worthwhile.for_each(|points| self.evaluate_ahead(points));
        }
    }

    fn stabilise(&mut self, ridge: &[(u32, f64)]) {
        self.ridge = ridge.to_vec();
    }

    fn freeze_hessian(&mut self) {
        self.tiles.iter_mut().for_each(|tile| tile.frozen.copy_from_slice(&tile.state));
    }

    fn hessian_block(&self, rows: &[usize], columns: &[usize], out: &mut [f64], stride: usize) {
        self.write_block(rows, columns, out, stride);
    }

    fn hessian_product(&self, vector: &[f64], out: &mut [f64]) {
        self.write_product(vector, out);
    }

    fn diagonal(&self, out: &mut [f64]) {
        self.write_diagonal(out);
    }

    fn residual_size(&self) -> f64 {
        let mut residuals = Vec::new();
        self.append_residuals(&mut residuals);
        let sizes = self.sizes(&residuals);
        (dot(&sizes, &sizes) / sizes.len() as f64).sqrt()
    }

    fn full_neg_gradient(&self) -> Vec<f64> {
        let mut residuals = Vec::new();
        self.append_residuals(&mut residuals);
        let outputs = residuals.chunks_exact(self.inverse_root_weights.len());
        outputs.flat_map(|residual| self.design.correlate(residual)).collect()
    }

    fn scanner(&mut self) -> Option<&mut dyn Scanner> {
        Some(self)
    }

    fn rows(&self) -> Option<&dyn RowWise> {
        Some(self)
    }

    fn blockwise(&self) -> Option<&dyn Blockwise> {
        let known = self.spans.len() == 1 || self.loss.coupling(0..0, &[], 0).is_some();
        (known && self.ridge.is_empty()).then_some(self)
    }

    fn entry_wise(&self) -> Option<&dyn EntryWise> {
        let plain = self.spans.len() == 1 && !self.loss.couples_rows() && self.ridge.is_empty();
        (plain && self.design.by_entries().is_some()).then_some(self)
    }
}

impl Scanner for Likelihood<'_, '_> {
    fn window(&self) -> usize {
        self.design.window()
    }

    fn remember(&mut self) {
        let mut remembered = std::mem::take(&mut self.remembered);
        self.append_residuals(&mut remembered);
        self.remembered = remembered;
    }

    fn scan(&mut self, scan: &mut Scan) {
        scan.scales = self.sizes(&self.remembered);
        scan.scales.iter_mut().for_each(|scale| *scale = scale.max(f64::MIN_POSITIVE));
        self.design
            .scan(Strided { data: &self.remembered, len: self.inverse_root_weights.len() }, scan);
        self.remembered.clear();
    }
}
