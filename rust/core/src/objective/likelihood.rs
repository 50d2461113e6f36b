//! Any family's loss on any design, evaluated from the rows a tile at a time.

use std::ops::Range;

use super::{Coordinate, Costs, Hessian, Objective, RowWise, Scanner};
use crate::design::{Design, Scan};
use crate::family::Loss;
use crate::kernels::{Buffer, POINTS, Strided, axpy, dot, sum, zeros};
use crate::parallel::{for_each, map_spans, spans};

/// The values per row that a loss costs, beside the products.
const ROW_COST: usize = 24;

#[derive(Clone)]
pub(super) struct Tile {
    pub rows: Range<usize>,
    residual: Buffer,
    pub state: Buffer,
    frozen: Buffer,
    neg_gradient: Vec<f64>,
    loss: f64,
}

/// For each `POINTS` outputs, their coefficients on each slot that any of them uses.
type SharedTerms = Vec<Vec<(u32, [f64; POINTS])>>;

pub struct Likelihood<'a, 'd> {
    pub(super) design: &'a mut (dyn Design + 'd),
    pub(super) loss: Box<dyn Loss>,
    hessian: Hessian,
    pub(super) centred: bool,
    pub(super) tiles: Vec<Tile>,
    /// The slot and the output of each coordinate, and the coordinates of each output.
    pub(super) slots: Vec<u32>,
    output_of: Vec<usize>,
    pub(super) spans: Vec<Range<usize>>,
    /// Each output's coordinates in the order in which they are summed, and their slots.
    pub(super) visits: Vec<u32>,
    pub(super) visited: Vec<u32>,
    pub(super) terms: Vec<Vec<(u32, f64)>>,
    /// Whether several outputs have the same dense columns, so that one pass serves them all.
    alike: bool,
    pub(super) costs: Costs,
    inverse_root_weights: Vec<f64>,
    remembered: Vec<f64>,
    /// Points that were evaluated together before they were asked for, and their tiles.
    foreseen: Vec<(Vec<f64>, Vec<Tile>)>,
    /// The weak ridge on separated columns: by column, and by position in the working set.
    pub(super) ridge: Vec<(u32, f64)>,
    pub(super) ridge_at: Vec<(usize, f64)>,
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
            output_of: Vec::new(),
            spans: vec![0..0; outputs],
            visits: Vec::new(),
            visited: Vec::new(),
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

    /// Empty unless the outputs are alike.
    fn shared_terms(&self, b: &[f64]) -> SharedTerms {
        let of_outputs = |spans: &[Range<usize>]| {
            let value = |k: usize, at: usize| {
                spans.get(k).map_or(0.0, |span| b[self.visits[span.start + at] as usize])
            };
            let term = |at: usize| (self.visited[at], std::array::from_fn(|k| value(k, at)));
            self.spans[0].clone().map(term).filter(|term| term.1 != [0.0; POINTS]).collect()
        };
        self.spans.chunks(POINTS).filter(|_| self.alike).map(of_outputs).collect()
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

    /// Adds the share of some tiles in a block of the Hessian. The block's rows all belong to
    /// output `to`, and it is stored column after column.
    fn block(&self, tiles: Range<usize>, to: usize, rows: &[u32], columns: &[usize]) -> Vec<f64> {
        let longest = self.tiles[0].rows.len();
        let batch = ((1 << 17) / longest).clamp(1, columns.len());
        let mut total = vec![0.0; rows.len() * columns.len()];
        let [mut plain, mut curved] =
            [batch.min(POINTS), batch].map(|count| zeros(count * longest));
        let mut products = vec![0.0; rows.len() * batch];
        for t in tiles {
            let (tile, len) = (&self.tiles[t], self.tiles[t].rows.len());
            for part in spans(columns.len(), batch) {
                let alike =
                    columns[part.clone()].chunk_by(|&a, &b| self.output_of[a] == self.output_of[b]);
                let mut rest = &mut curved[..];
                for group in alike.flat_map(|run| run.chunks(POINTS)) {
                    let plain = &mut plain[..group.len() * len];
                    plain.fill(0.0);
                    for (column, &j) in plain.chunks_exact_mut(len).zip(group) {
                        self.design.predict(t, &[(self.slots[j], 1.0)], column);
                    }
                    let out = rest.split_off_mut(..plain.len()).expect("the batch has room");
                    let outputs = (self.output_of[group[0]], to);
                    self.loss.hessian_vectors(tile.rows.clone(), &tile.frozen, outputs, plain, out);
                }
                let vectors = Strided { data: &curved[..part.len() * len], len };
                self.design.cross(t, rows, vectors, &mut products);
                axpy(1.0, &products, &mut total[part.start * rows.len()..part.end * rows.len()]);
            }
        }
        total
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
        self.output_of = coordinates.iter().map(|coordinate| coordinate.output as usize).collect();
        for (output, span) in self.spans.iter_mut().enumerate() {
            let first = |output: usize| self.output_of.partition_point(|&other| other < output);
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
        self.costs = Costs {
            rows,
            evaluation: 2 * pass + ROW_COST * rows * self.spans.len(),
            // Blocked products reuse each element, and so run about three times as fast.
            hessian_entry: 8 + pass / (3 * coordinates.len().max(1)),
        };
        self.costs
    }

    fn evaluate(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> f64 {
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
        (self.terms, self.tiles) = (terms, tiles);
        let (total, others) = self.tiles.split_first_mut().expect("there are rows");
        others.iter().for_each(|tile| axpy(1.0, &tile.neg_gradient, &mut total.neg_gradient));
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
        for points in
            points.chunks(POINTS).filter(|points| self.spans.len() == 1 && points.len() > 2)
        {
            let term = |(&slot, &j): (&u32, &u32)| {
                (slot, std::array::from_fn(|m| points.get(m).map_or(0.0, |b| b[j as usize])))
            };
            let terms = self.visited.iter().zip(&self.visits).map(term);
            let terms: Vec<_> = terms.filter(|term| term.1 != [0.0; POINTS]).collect();
            let mut found: Vec<_> =
                self.tiles.iter().map(|tile| vec![tile.clone(); points.len()]).collect();
            for_each(&mut found, self.costs.evaluation, |t, tiles| {
                let (len, size) = (tiles[0].rows.len(), self.slots.len());
                let (mut etas, mut products) =
                    (zeros(POINTS * len), vec![0.0; points.len() * size]);
                self.design.predict_many(t, &terms, &mut etas);
                for (tile, eta) in tiles.iter_mut().zip(etas.chunks_exact_mut(len)) {
                    tile.loss = self.loss.evaluate(tile.rows.clone(), eta, &mut tile.state);
                    tile.residual.copy_from_slice(eta);
                }
                let residuals = Strided { data: &etas[..points.len() * len], len };
                self.design.cross(t, &self.visited, residuals, &mut products);
                for (m, tile) in tiles.iter_mut().enumerate() {
                    tile.neg_gradient.copy_from_slice(&products[m * size..][..size]);
                }
            });
            for point in points.iter().rev() {
                self.foreseen
                    .push((point.clone(), found.iter_mut().filter_map(Vec::pop).collect()));
            }
        }
    }

    fn stabilise(&mut self, ridge: &[(u32, f64)]) {
        self.ridge = ridge.to_vec();
    }

    fn freeze_hessian(&mut self) {
        self.tiles.iter_mut().for_each(|tile| tile.frozen.copy_from_slice(&tile.state));
    }

    fn hessian_block(&self, rows: &[usize], columns: &[usize], out: &mut [f64], stride: usize) {
        for to in 0..self.spans.len() {
            let places: Vec<usize> =
                (0..rows.len()).filter(|&r| self.output_of[rows[r]] == to).collect();
            let slots: Vec<u32> = places.iter().map(|&r| self.slots[rows[r]]).collect();
            if slots.is_empty() {
                continue;
            }
            let work = self.costs.hessian_entry * slots.len() * columns.len();
            let together = self.tiles.len().div_ceil(16);
            let mut parts = map_spans(self.tiles.len(), together, work, |tiles| {
                self.block(tiles, to, &slots, columns)
            });
            let mut total = parts.swap_remove(0);
            parts.iter().for_each(|part| axpy(1.0, part, &mut total));
            for (out, column) in out.chunks_mut(stride).zip(total.chunks_exact(slots.len())) {
                places.iter().zip(column).for_each(|(&r, &value)| out[r] = value);
            }
        }
        for &(j, ridge) in &self.ridge_at {
            let find = |among: &[usize]| among.iter().position(|&other| other == j);
            if let Some((c, r)) = find(columns).and_then(|c| Some((c, find(rows)?))) {
                out[c * stride + r] += ridge;
            }
        }
    }

    fn hessian_product(&self, vector: &[f64], out: &mut [f64]) {
        let (outputs, shared) = (self.spans.len(), self.shared_terms(vector));
        let mut terms = vec![Vec::new(); outputs];
        self.write_terms(vector, &mut terms);
        let parts = map_spans(self.tiles.len(), 1, self.costs.evaluation, |tiles| {
            let (t, Tile { rows, frozen, .. }) = (tiles.start, &self.tiles[tiles.start]);
            let (len, mut part) = (rows.len(), vec![0.0; vector.len()]);
            let [mut etas, mut curved, mut spare] = [outputs * len, outputs * len, len].map(zeros);
            self.predict(t, (&terms, &shared), &mut etas);
            for (to, curved) in curved.chunks_exact_mut(len).enumerate() {
                for (from, eta) in etas.chunks_exact(len).enumerate() {
                    self.loss.hessian_vector(rows.clone(), frozen, (from, to), eta, &mut spare);
                    axpy(1.0, &spare, curved);
                }
            }
            self.cross(t, &curved, &mut part);
            part
        });
        out.fill(0.0);
        for part in parts {
            self.visits.iter().zip(part).for_each(|(&j, value)| out[j as usize] += value);
        }
        self.ridge_at.iter().for_each(|&(j, ridge)| out[j] += ridge * vector[j]);
    }

    fn diagonal(&self, out: &mut [f64]) {
        out.fill(0.0);
        self.ridge_at.iter().for_each(|&(j, ridge)| out[j] = ridge);
        for (t, tile) in self.tiles.iter().enumerate() {
            let mut weights = zeros(tile.rows.len());
            for (output, span) in self.spans.iter().enumerate() {
                self.loss.diagonal(tile.rows.clone(), &tile.frozen, output, &mut weights);
                let total = sum(&weights);
                for j in span.clone() {
                    out[j] += self.design.square(t, self.slots[j], &weights, total);
                }
            }
        }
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
