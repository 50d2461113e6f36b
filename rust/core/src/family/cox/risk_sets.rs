//! Who is at risk at each event time, as a graph of partial sums.
//!
//! Rows feed *nodes* along *links*, until the node of each event holds the sum over its risk
//! set. The same links, followed backwards, give each row a sum over the times at which it is at
//! risk. Both take time in proportion to the rows. Neither subtracts, as a running sum would when a
//! row with a late entry leaves it, so a large risk cannot wipe out the small ones that remain.
//! Where the risks are not that far apart, running sums give the same and are faster.

use std::sync::OnceLock;

use super::graph::Graph;
use super::running::Running;
use super::timeline::{Step, Timeline};
use crate::family::Sample;
use crate::kernels::larger;

pub struct RiskSets {
    pub timeline: Timeline,
    rows: usize,
    /// It is made when first needed.
    graph: OnceLock<Graph>,
    /// What takes the place of the links if it suits the risks.
    pub running: Running,
    /// The steps with tied events. The first event stands for the others in either kind of sum.
    ties: Vec<Step>,
    /// For each event, the share of the tied events' risk that has left its risk set.
    pub departed: Vec<f64>,
}

/// A node holds its sum divided by exp(level). There are no levels where running sums serve.
#[derive(Default)]
pub struct Levels(Vec<f64>);

impl Levels {
    pub fn of(&self, node: usize) -> f64 {
        self.0.get(node).copied().unwrap_or(0.0)
    }

    /// What turns a value at the lower level of two nodes into one at the higher.
    #[inline(always)]
    fn factor(&self, one: usize, other: usize) -> f64 {
        let gap = (self.of(one) - self.of(other)).abs();
        if gap == 0.0 { 1.0 } else { (-gap).exp() }
    }

    /// Puts `values` in the nodes from `first` on, and adds the first node of each link to the
    /// second. Returns all the nodes.
    fn follow(
        &self,
        first: usize,
        values: &[f64],
        links: impl Iterator<Item = [u32; 2]>,
    ) -> Vec<f64> {
        let mut nodes = vec![0.0; self.0.len()];
        nodes[first..][..values.len()].copy_from_slice(values);
        for [from, to] in links.map(|link| link.map(|node| node as usize)) {
            nodes[to] += self.factor(from, to) * nodes[from];
        }
        nodes
    }
}

impl RiskSets {
    /// `sample` is as for a [`Timeline`].
    pub fn new(sample: &Sample, efron: bool) -> Self {
        let timeline = Timeline::new(sample);
        let mut departed = vec![0.0; timeline.steps.last().map_or(0, |step| step.events.end)];
        let ties: Vec<_> =
            timeline.steps.iter().filter(|step| step.events.len() > 1).cloned().collect();
        for Step { events, .. } in ties.iter().filter(|_| efron) {
            for (rank, event) in events.clone().enumerate() {
                departed[event] = rank as f64 / events.len() as f64;
            }
        }
        let running = Running::new(&timeline, sample.strata());
        Self { timeline, rows: sample.y.len(), graph: OnceLock::new(), running, ties, departed }
    }

    fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| Graph::new(self.rows, self.departed.len(), &self.timeline.spans))
    }

    /// Puts each node at the highest level among the rows that reach it.
    pub fn levels(&self, of_rows: &[f64]) -> Levels {
        let mut levels = of_rows.to_vec();
        levels.resize(self.graph().nodes, f64::MIN);
        for &[from, to] in &self.graph().links {
            levels[to as usize] = larger(levels[from as usize], levels[to as usize]);
        }
        Levels(levels)
    }

    /// The sum over the rows with an event of `weight` times how far their event's level is above
    /// their own.
    pub fn rise(&self, levels: &Levels, weight: &[f64]) -> f64 {
        let of_step = |step: &Step| -> f64 {
            let level = levels.of(self.rows + step.events.start);
            step.rows().map(|row| weight[row] * (level - levels.of(row))).sum()
        };
        if levels.0.is_empty() { 0.0 } else { self.timeline.steps.iter().map(of_step).sum() }
    }

    /// Gives each event the sum over its risk set of the rows' `values`, at its own level.
    #[inline(always)]
    pub fn sum_over_rows(&self, levels: &Levels, values: &[f64], sums: &mut [f64]) {
        if levels.0.is_empty() {
            self.running.over_rows(values, sums);
        } else {
            let nodes = levels.follow(0, values, self.graph().links.iter().copied());
            sums.copy_from_slice(&nodes[self.rows..][..sums.len()]);
        }
        for step in &self.ties {
            let (total, node) = (sums[step.events.start], self.rows + step.events.start);
            let tied: f64 = step.rows().map(|row| levels.factor(row, node) * values[row]).sum();
            for event in step.events.clone() {
                sums[event] = total - self.departed[event] * tied;
            }
        }
    }

    /// The transpose: gives each row the sum of the `terms` of the events whose risk sets hold it,
    /// in the share in which they do. `terms` is scratch.
    #[inline(always)]
    pub fn sum_over_events(&self, levels: &Levels, terms: &mut [f64], sums: &mut [f64]) {
        let mut gone = vec![0.0; self.ties.len()];
        for (Step { events, .. }, gone) in self.ties.iter().zip(&mut gone) {
            for event in events.start + 1..events.end {
                let term = std::mem::take(&mut terms[event]);
                *gone += self.departed[event] * term;
                terms[events.start] += term;
            }
        }
        if levels.0.is_empty() {
            self.running.over_events(terms, sums);
        } else {
            let links = self.graph().links.iter().rev().map(|&[from, to]| [to, from]);
            sums.copy_from_slice(&levels.follow(self.rows, terms, links)[..self.rows]);
        }
        for (step, gone) in self.ties.iter().zip(gone) {
            let node = self.rows + step.events.start;
            for row in step.rows() {
                sums[row] -= levels.factor(row, node) * gone;
            }
        }
    }
}
