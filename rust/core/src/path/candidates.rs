//! Reads a scan: which solutions hold for all columns, and which columns to work on next.
//!
//! Under a penalty on blocks, whole blocks take the place of coordinates.

use crate::design::Scan;
use crate::kernels::{larger, max_of, vectorized};
use crate::objective::Coordinate;
use crate::penalty::{Groups, Penalty};
use crate::solver::Point;

/// The fewest columns that a working set takes in beside the nonzero ones.
pub const FEWEST: usize = 64;
/// A column is a candidate if its gradient is expected to reach this share of its penalty.
const LIKELY: f64 = 0.96;
/// A member this close to its penalty stays, since it would fail the next scan from outside.
const TIED: f64 = 0.99;

pub struct Candidates<'a> {
    groups: Option<&'a Groups>,
    width: usize,
    outputs: usize,
    /// For each column, 1 / (its L1 factor) if it may become positive, and else 0.
    rising: Vec<f64>,
    falling: Vec<f64>,
    /// The rounding error of its gradient, in the same units, per unit of the scan's error.
    doubt: Vec<f64>,
    /// For each coordinate, its largest gradient as a share of its penalty, from the first unsound
    /// solution on.
    score: Vec<f64>,
    ratio: Vec<f64>,
    /// With groups, each column's part in the square of a block's ratio.
    squares: Vec<f64>,
}

/// `coordinates` and those of `point`, sorted.
pub fn union(coordinates: &[Coordinate], point: &Point) -> Vec<Coordinate> {
    let mut all: Vec<Coordinate> =
        point.iter().map(|term| term.0).chain(coordinates.iter().copied()).collect();
    all.sort();
    all.dedup();
    all
}

impl<'a> Candidates<'a> {
    pub fn new(penalty: &'a Penalty, outputs: usize) -> Self {
        let width = penalty.columns.len();
        let (mut rising, mut falling, mut doubt) =
            (vec![0.0; width], vec![0.0; width], vec![0.0; width]);
        for (j, column) in
            penalty.columns.iter().enumerate().filter(|(_, column)| column.factor > 0.0)
        {
            let inverse = column.unit / column.factor;
            rising[j] = if column.upper > 0.0 { inverse } else { 0.0 };
            falling[j] = if column.lower < 0.0 { inverse } else { 0.0 };
            doubt[j] = column.norm * inverse;
        }
        let groups = penalty.groups.as_ref();
        let count = groups.map_or(width * outputs, |groups| groups.blocks(outputs));
        let (score, ratio) = (vec![0.0; count], vec![0.0; count]);
        let squares = vec![0.0; groups.map_or(0, |_| width)];
        Self { groups, width, outputs, rising, falling, doubt, score, ratio, squares }
    }

    fn index(&self, coordinate: Coordinate) -> Option<usize> {
        if let Some(groups) = self.groups {
            return groups.block_of(coordinate);
        }
        let column = coordinate.column as usize;
        (column < self.width).then_some(coordinate.output as usize * self.width + column)
    }

    /// Writes to `ratio` an upper bound on each gradient as a share of the penalty `l1`. The gradients
    /// are those of scanned point `m`, carried on by `reach` times their change since point `base`.
    /// With a `side` of -1 in place of 1, it is a lower bound.
    fn write_ratios(
        &mut self,
        scan: &Scan,
        m: usize,
        (base, reach): (usize, f64),
        (l1, side): (f64, f64),
    ) {
        let p = self.width;
        let (rising, falling, doubt) = (&self.rising[..p], &self.falling[..p], &self.doubt[..p]);
        for output in 0..self.outputs {
            let [(now, scale), (before, base_scale)] = [m, base].map(|point| {
                let vector = point * self.outputs + output;
                (&scan.products[vector * scan.stride..][..p], scan.scales[vector] / l1)
            });
            let (forward, back, error) =
                (scale * (1.0 + reach), base_scale * reach, side * scale * scan.error);
            let (out, squared) = match self.groups {
                Some(_) => (&mut self.squares[..], true),
                None => (&mut self.ratio[output * p..], false),
            };
            vectorized!(move || {
                let (out, now, before) = (&mut out[..p], &now[..p], &before[..p]);
                let (rising, falling, doubt) = (&rising[..p], &falling[..p], &doubt[..p]);
                for j in 0..p {
                    let neg_gradient = forward * f64::from(now[j]) - back * f64::from(before[j]);
                    let ratio = larger(neg_gradient * rising[j], -neg_gradient * falling[j])
                        + error * doubt[j];
                    out[j] = if squared { out[j] + larger(ratio, 0.0) * ratio } else { ratio };
                }
            });
            if let Some(groups) = self.groups.filter(|all| !all.joint || output + 1 == self.outputs)
            {
                let ratios = &mut self.ratio[groups.first_block(output)..][..groups.count()];
                groups.add_up(&self.squares, ratios);
                vectorized!(ratios.iter_mut().for_each(|ratio| *ratio = ratio.sqrt()));
                self.squares.fill(0.0);
            }
        }
    }

    fn raise_scores(&mut self, weight: f64) {
        vectorized!({
            for (score, &ratio) in self.score.iter_mut().zip(&self.ratio) {
                *score = larger(if ratio > 1.0 { weight * ratio } else { ratio }, *score);
            }
        });
    }

    /// The coordinates that may have the steepest gradient, for their penalty, at the one point
    /// scanned; or `None` if there are many.
    pub fn contenders(&mut self, scan: &Scan) -> Option<Vec<Coordinate>> {
        self.write_ratios(scan, 0, (0, 0.0), (1.0, -1.0));
        let certain = max_of(&self.ratio);
        self.write_ratios(scan, 0, (0, 0.0), (1.0, 1.0));
        let found: Vec<usize> =
            (0..self.ratio.len()).filter(|&j| self.ratio[j] >= certain).collect();
        (found.len() <= FEWEST).then(|| self.coordinates(&found))
    }

    /// The coordinates at `indices`, which ascend.
    fn coordinates(&self, indices: &[usize]) -> Vec<Coordinate> {
        let Some(groups) = self.groups else {
            let coordinate = |&j: &usize| Coordinate {
                output: (j / self.width) as u32,
                column: (j % self.width) as u32,
            };
            return indices.iter().map(coordinate).collect();
        };
        let of_block = |&block: &usize| groups.coordinates(block, self.outputs);
        let mut coordinates: Vec<_> = indices.iter().flat_map(of_block).collect();
        coordinates.sort();
        coordinates
    }

    /// The indices of sorted `coordinates`, each once.
    fn indices(&self, coordinates: &[Coordinate]) -> Vec<usize> {
        let indices = coordinates.iter().filter_map(|&at| self.index(at));
        if self.groups.is_none() {
            return indices.collect();
        }
        let mut seen = vec![false; self.score.len()];
        indices.filter(|&j| !std::mem::replace(&mut seen[j], true)).collect()
    }

    /// Counts the scanned solutions, at the strengths `l1`, before the first at which a coordinate
    /// outside `members` may violate the optimality conditions.
    pub fn review(&mut self, scan: &Scan, l1: &[f64], members: &[Coordinate]) -> usize {
        let members = self.indices(members);
        let mut sound = l1.len();
        self.score.fill(0.0);
        for m in 0..l1.len() {
            self.write_ratios(scan, m, (m, 0.0), (l1[m], 1.0));
            if m < sound {
                let inside: Vec<f64> =
                    members.iter().map(|&j| std::mem::take(&mut self.ratio[j])).collect();
                sound = if max_of(&self.ratio) > 1.0 { m } else { sound };
                members.iter().zip(inside).for_each(|(&j, ratio)| self.ratio[j] = ratio);
            }
            if m >= sound || m + 1 == l1.len() {
                // Those that spoilt the first solution go to the head of the queue.
                self.raise_scores(if m == sound { 1e3 } else { 1.0 });
            }
        }
        sound
    }

    /// The next working set, for penalties down to `goal`: the `required` coordinates and the
    /// likeliest others. After `retries` failures at one penalty it only grows, ever faster.
    pub fn choose(
        &mut self,
        scan: &Scan,
        l1: &[f64],
        goal: f64,
        mut required: Vec<Coordinate>,
        members: &[Coordinate],
        retries: usize,
    ) -> Vec<Coordinate> {
        let mut chosen = self.indices(&required);
        let room = FEWEST.max(2 * chosen.len()).max(self.score.len() / 64) << retries.min(16);
        chosen.extend(
            self.indices(members).into_iter().filter(|&j| retries > 0 || self.score[j] > TIED),
        );

        let (last, base) = (l1.len() - 1, l1.len().saturating_sub(5));
        let reach =
            if l1[base] > l1[last] { (l1[last] - goal) / (l1[base] - l1[last]) } else { 0.0 };
        self.write_ratios(scan, last, (base, reach.clamp(0.0, 2.0)), (goal, 1.0));
        self.raise_scores(1.0);
        chosen.iter().for_each(|&j| self.score[j] = 0.0);

        let mut likely: Vec<usize> =
            (0..self.score.len()).filter(|&j| self.score[j] > LIKELY).collect();
        if likely.len() > room {
            likely.select_nth_unstable_by(room, |&a, &b| {
                self.score[b].total_cmp(&self.score[a]).then(a.cmp(&b))
            });
            likely.truncate(room);
        }
        chosen.append(&mut likely);
        chosen.sort_unstable();
        chosen.dedup();
        required.retain(|at| at.column as usize == self.width);
        required.extend(self.coordinates(&chosen));
        required.sort();
        required
    }
}
