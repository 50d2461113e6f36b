//! The columns that are in some point's model or may come into it, and their coefficients.

use std::array::from_fn;

use crate::kernels::{
    Abreast, Buffer, GappedColumn, GappedColumns, POINTS, larger, smaller, vectorized, zeros,
};
use crate::objective::{Coordinate, EntryWise};
use crate::penalty::{Penalty, Term};
use crate::solver::{Point, point_of, values_at};

/// A column at zero is swept if its gradient has reached this share of its penalty.
const NEAR: f64 = 0.97;
const ABSENT: u32 = u32::MAX;
/// Columns are swept by length up to this, so that the ends of their loops are predictable.
pub const LONG: usize = 32;

/// A column that has been a member.
pub struct Known {
    pub term: Term,
    pub entries: GappedColumn,
    /// What standardizing adds to it in every row.
    pub constant: f64,
    column: u32,
    /// Its place among the members, while they are being chosen again.
    place: u32,
}

pub struct Members<'a> {
    objective: &'a dyn EntryWise,
    penalty: &'a Penalty,
    pub store: GappedColumns,
    pub known: Vec<Known>,
    /// For each column, its number in `known`, and the share of the penalty at which it joins.
    numbers: Vec<u32>,
    bars: Vec<f64>,
    pub has_intercept: bool,
    /// The members' numbers in `known`. The intercept is last.
    pub list: Vec<u32>,
    pub b: Buffer<Abreast>,
    pub neg_gradient: Buffer<Abreast>,
    /// Where the last step began.
    pub before: Buffer<Abreast>,
}

impl<'a> Members<'a> {
    /// The first point is `earlier`, and the others `latest`. The sorted `coordinates` are those of
    /// the latest, the unpenalised ones and the intercept.
    pub fn new(
        (objective, penalty): (&'a dyn EntryWise, &'a Penalty),
        coordinates: &[Coordinate],
        [earlier, latest]: [&Point; 2],
    ) -> Self {
        let width = penalty.columns.len();
        let mut members = Self {
            objective,
            penalty,
            store: GappedColumns::default(),
            known: Vec::with_capacity(2 * coordinates.len()),
            numbers: vec![ABSENT; width + 1],
            bars: penalty.columns.iter().map(|at| NEAR * at.factor / at.unit).collect(),
            has_intercept: coordinates.last().is_some_and(|at| at.column as usize == width),
            list: Vec::new(),
            b: zeros(0),
            neg_gradient: zeros(0),
            before: zeros(0),
        };
        members.list = coordinates.iter().map(|at| members.number(at.column)).collect();
        for (old, new) in
            values_at(earlier, coordinates).into_iter().zip(values_at(latest, coordinates))
        {
            members.b.push(from_fn(|m| if m == 0 { old } else { new }));
        }
        members
    }

    #[inline]
    fn number(&mut self, column: u32) -> u32 {
        if self.numbers[column as usize] == ABSENT {
            self.numbers[column as usize] = self.known.len() as u32;
            let (entries, constant) = self.objective.pack(column, &mut self.store);
            let term = self.penalty.term(Coordinate { output: 0, column });
            self.known.push(Known { term, entries, constant, column, place: ABSENT });
        }
        self.numbers[column as usize]
    }

    /// How many are not the intercept.
    pub fn columns(&self) -> usize {
        self.list.len() - usize::from(self.has_intercept)
    }

    /// Makes each point `last` plus its `reach` times the change from point `base` to that. A
    /// coefficient stops at zero or a bound.
    pub fn extrapolate(&mut self, [base, last]: [usize; 2], reach: Abreast) {
        self.before.resize(self.list.len(), [0.0; POINTS]);
        vectorized!({
            for ((b, before), &k) in self.b.iter_mut().zip(&mut self.before[..]).zip(&self.list) {
                let term = &self.known[k as usize].term;
                let (now, slope, kinked) = (b[last], b[last] - b[base], term.l1 > 0.0);
                let low = if kinked & (now >= 0.0) { 0.0 } else { term.lower };
                let high = if kinked & (now <= 0.0) { 0.0 } else { term.upper };
                *b = from_fn(|m| larger(smaller(now + reach[m] * slope, high), low));
                *before = [now; POINTS];
            }
        });
    }

    /// Takes the points marked in `failed` half of the way back.
    pub fn halve(&mut self, failed: Abreast<bool>) {
        for (b, before) in self.b.iter_mut().zip(&self.before[..]) {
            *b = from_fn(|m| if failed[m] { b[m].midpoint(before[m]) } else { b[m] });
        }
    }

    /// The members' columns.
    pub fn labels(&self) -> Vec<u32> {
        self.list.iter().map(|&k| self.known[k as usize].column).collect()
    }

    /// Takes the gradients from `residuals`, whose sums are `totals`. The members become the columns
    /// that are nonzero, or whose gradient at some point is near that point's `l1`.
    pub fn enlist(&mut self, (residuals, totals): (&[Abreast], Abreast), l1: Abreast) {
        let (columns, mut lowered) = (self.columns(), Vec::with_capacity(self.list.len()));
        for (place, (&k, b)) in (0..).zip(self.list[..columns].iter().zip(&self.b[..])) {
            if b.iter().fold(0, |bits, b| bits | b.to_bits() << 1) != 0 {
                let at = &mut self.known[k as usize];
                at.place = place;
                lowered.push((at.column, std::mem::take(&mut self.bars[at.column as usize])));
            }
        }
        let steep = self.objective.steep((residuals, totals), (&self.bars, l1));
        lowered.into_iter().for_each(|(column, bar)| self.bars[column as usize] = bar);

        let mut by_length: [Vec<_>; LONG + 1] = from_fn(|_| Vec::new());
        for (column, neg_gradient) in steep.iter().flatten() {
            let k = self.number(*column);
            let Known { term, entries, place, .. } = &self.known[k as usize];
            let held = |&g: &f64| if g > 0.0 { term.upper == 0.0 } else { term.lower == 0.0 };
            let free = term.lower < 0.0 && term.upper > 0.0;
            if free || *place != ABSENT || !neg_gradient.iter().all(held) {
                by_length[entries.len().min(LONG)].push((k, neg_gradient));
            }
        }
        if self.has_intercept {
            self.known[self.list[columns] as usize].place = columns as u32;
            by_length[LONG].push((self.list[columns], &totals));
        }

        std::mem::swap(&mut self.b, &mut self.before);
        let len = by_length.iter().map(Vec::len).sum();
        self.list.resize(len, 0);
        self.b.resize(len, [0.0; POINTS]);
        self.neg_gradient.resize(len, [0.0; POINTS]);
        vectorized!({
            for (j, &(k, neg_gradient)) in by_length.iter().flatten().enumerate() {
                let place = std::mem::replace(&mut self.known[k as usize].place, ABSENT);
                self.b[j] = *self.before.get(place as usize).unwrap_or(&[0.0; POINTS]);
                (self.list[j], self.neg_gradient[j]) = (k, *neg_gradient);
            }
        });
    }

    /// The first `count` points.
    pub fn points(&self, count: usize) -> Vec<Point> {
        let mut order: Vec<u64> =
            (0..).zip(self.labels()).map(|(j, column)| u64::from(column) << 32 | j).collect();
        // A merge sort, since they are in sorted runs.
        order.sort_by_key(|key| key >> 32);
        let coordinate = |key: &u64| Coordinate { output: 0, column: (key >> 32) as u32 };
        let coordinates: Vec<_> = order.iter().map(coordinate).collect();
        let mut by_point = vec![0.0; POINTS * order.len()];
        for (j, &key) in order.iter().enumerate() {
            let b = self.b[key as u32 as usize];
            (0..POINTS).for_each(|m| by_point[m * order.len() + j] = b[m]);
        }
        let point = |m: usize| point_of(&coordinates, &by_point[m * order.len()..][..order.len()]);
        (0..count).map(point).collect()
    }
}
