//! Who is at risk at each event time, as a graph of partial sums.
//!
//! Rows feed *nodes* along *links*, until the node of each event time holds the sum over its risk
//! set. The same links, followed backwards, give each row a sum over the times at which it is at
//! risk. Both take time in proportion to the rows. Neither subtracts, as a running sum would when a
//! row with a late entry leaves it, so a large risk cannot wipe out the small ones that remain.
//! Where the risks are not that far apart, running sums give the same and are faster.

use std::ops::Range;
use std::sync::OnceLock;

use super::graph::Graph;
use super::running::Running;
use crate::family::Sample;
use crate::kernels::larger;

/// Sorts rows by stratum and then by falling time, with events last among equal times. `stratum`
/// may be empty.
pub fn risk_order(rows: &mut [u32], time: &[f64], event: &[f64], stratum: &[f64]) {
    rows.sort_by(|&a, &b| {
        let (a, b) = (a as usize, b as usize);
        let strata = stratum.get(a).map_or(std::cmp::Ordering::Equal, |a| a.total_cmp(&stratum[b]));
        strata.then((time[b] + 0.0).total_cmp(&(time[a] + 0.0))).then(event[a].total_cmp(&event[b]))
    });
}

/// One event time of one stratum.
pub struct Step {
    /// The first of its rows that have the event, which are consecutive.
    pub row: usize,
    /// Their positions among all the events.
    pub events: Range<usize>,
}

impl Step {
    pub fn rows(&self) -> Range<usize> {
        self.row..self.row + self.events.len()
    }
}

/// The event times of a sample, by stratum and then by falling time.
pub struct Timeline {
    steps: Vec<Step>,
    strata: Vec<Range<usize>>,
    /// The steps at which each row is at risk.
    pub spans: Vec<Range<usize>>,
    /// Whether some row enters after an event of its stratum.
    enters_late: bool,
}

impl Timeline {
    /// The rows of `sample` must be in [`risk_order`], with any that weigh nothing last.
    pub fn new(sample: &Sample) -> Self {
        let (time, mut events, mut enters_late) = (&sample.y, 0, false);
        let (mut steps, mut strata) = (Vec::<Step>::new(), Vec::new());
        let mut spans = Vec::with_capacity(time.len());
        for rows in sample.strata() {
            let first = steps.len();
            for i in rows.clone().filter(|&i| sample.event[i] > 0.0) {
                match steps[first..].last_mut() {
                    Some(step) if time[step.row] == time[i] => step.events.end += 1,
                    _ => steps.push(Step { row: i, events: events..events + 1 }),
                }
                events += 1;
            }
            let (mut joins, last) = (first, steps.len());
            let times: Vec<f64> = steps[first..].iter().map(|step| time[step.row]).collect();
            for i in rows {
                joins += usize::from(joins < last && steps[joins].rows().end == i);
                let after = |start: &f64| first + times.partition_point(|time| time > start);
                let leaves = sample.start.get(i).map_or(last, after).max(joins);
                enters_late |= leaves < last;
                spans.push(joins..leaves);
            }
            strata.push(first..last);
        }
        Self { steps, strata, spans, enters_late }
    }
}

/// The nodes are the rows, then the steps, then any partial sums between the two.
pub struct RiskSets {
    pub steps: Vec<Step>,
    /// The steps of each stratum, by falling time.
    pub strata: Vec<Range<usize>>,
    rows: usize,
    spans: Vec<Range<usize>>,
    /// It is made when first needed. All links into a node come before those out of it.
    graph: OnceLock<Graph>,
    /// The node of each event's step.
    sinks: Vec<u32>,
    /// Without late entry, each risk set is its stratum's rows up to some last one. These are the
    /// rows of each stratum, and that last row for each event. At one level, running sums over them
    /// give what the links do, in half the time.
    prefixes: Option<(Vec<Range<usize>>, Vec<u32>)>,
    /// With late entry, what takes the place of the links if it suits the risks.
    running: Option<Running>,
    /// Under Efron, the steps with tied events.
    ties: Vec<usize>,
    /// For each event, the share of the tied events' risk that has left its risk set.
    pub departed: Vec<f64>,
}

/// A node holds its sum divided by exp(level). With no levels, they are all 0.
pub struct Levels {
    of_nodes: Vec<f64>,
    /// Whether [`Running`] sums serve.
    running: bool,
}

impl Levels {
    pub fn of(&self, node: usize) -> f64 {
        self.of_nodes.get(node).copied().unwrap_or(0.0)
    }

    /// What turns a value at the lower level of two nodes into one at the higher.
    #[inline(always)]
    fn factor(&self, one: usize, other: usize) -> f64 {
        let gap = (self.of(one) - self.of(other)).abs();
        if gap == 0.0 { 1.0 } else { (-gap).exp() }
    }
}

impl RiskSets {
    /// `sample` is as for a [`Timeline`].
    pub fn new(sample: &Sample, efron: bool) -> Self {
        let (n, Timeline { steps, strata, spans, enters_late }) =
            (sample.y.len(), Timeline::new(sample));
        let events = steps.last().map_or(0, |step| step.events.end);
        let running = enters_late.then(|| Running::new(&spans, steps.len()));
        let (mut sinks, mut departed) = (Vec::with_capacity(events), vec![0.0; events]);
        for (node, step) in (n as u32..).zip(&steps) {
            sinks.resize(step.events.end, node);
        }
        let shared = |&at: &usize| efron && steps[at].events.len() > 1;
        let ties: Vec<usize> = (0..steps.len()).filter(shared).collect();
        for events in ties.iter().map(|&at| &steps[at].events) {
            for (rank, event) in events.clone().enumerate() {
                departed[event] = rank as f64 / events.len() as f64;
            }
        }
        let last_row = |&node: &u32| steps[node as usize - n].rows().end as u32 - 1;
        let prefixes =
            (!enters_late).then(|| (sample.strata(), sinks.iter().map(last_row).collect()));
        let graph = OnceLock::new();
        Self { steps, strata, rows: n, spans, graph, sinks, prefixes, running, ties, departed }
    }

    fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| {
            let (n, nodes) = (self.rows, self.rows + self.steps.len());
            let mut graph = Graph { nodes, links: Vec::with_capacity(2 * n) };
            let spans = self.spans.iter().cloned().enumerate().filter(|(_, span)| !span.is_empty());
            if self.running.is_some() {
                graph.link_spans(n..nodes, spans);
            } else {
                // A row that joins a stratum's risk set stays in it for all the earlier times.
                for steps in &self.strata {
                    (n + steps.start + 1..n + steps.end)
                        .rev()
                        .for_each(|to| graph.link(to - 1, to));
                }
                spans.rev().for_each(|(row, span)| graph.link(row, n + span.start));
            }
            graph.links.reverse();
            graph
        })
    }

    /// Puts each node at the highest level among the rows that reach it.
    #[inline(always)]
    pub fn levels(&self, of_rows: &[f64], risk: &[f64]) -> Levels {
        if of_rows.iter().fold(true, |flat, &level| flat & (level == 0.0)) {
            let running = if let Some(sums) = &self.running { sums.suits(risk) } else { false };
            return Levels { of_nodes: Vec::new(), running };
        }
        let mut levels = of_rows.to_vec();
        levels.resize(self.graph().nodes, f64::MIN);
        for &[from, to] in &self.graph().links {
            levels[to as usize] = larger(levels[from as usize], levels[to as usize]);
        }
        Levels { of_nodes: levels, running: false }
    }

    /// A copy of the rows' `values`, with room for those of the steps.
    pub fn scratch(&self, values: &[f64]) -> Vec<f64> {
        let mut scratch = Vec::with_capacity(self.rows + self.steps.len());
        scratch.extend_from_slice(values);
        scratch
    }

    /// The sum over the rows with an event of `weight` times how far their step's level is above
    /// their own.
    pub fn rise(&self, levels: &Levels, weight: &[f64]) -> f64 {
        let of_step = |(node, step): (usize, &Step)| -> f64 {
            step.rows().map(|row| weight[row] * (levels.of(node) - levels.of(row))).sum()
        };
        if levels.of_nodes.is_empty() {
            0.0
        } else {
            (self.rows..).zip(&self.steps).map(of_step).sum()
        }
    }

    fn prefixes(&self, levels: &Levels) -> Option<&(Vec<Range<usize>>, Vec<u32>)> {
        self.prefixes.as_ref().filter(|_| levels.of_nodes.is_empty())
    }

    fn running(&self, levels: &Levels) -> Option<&Running> {
        self.running.as_ref().filter(|_| levels.running)
    }

    /// Gives each event the sum over its risk set of the rows' `values`, at its step's level.
    /// `values` is left as scratch for [`sum_over_events`](Self::sum_over_events).
    #[inline(always)]
    pub fn sum_over_rows(&self, levels: &Levels, values: &mut Vec<f64>, sums: &mut [f64]) {
        sums.fill(0.0);
        for &at in &self.ties {
            let (step, node) = (&self.steps[at], self.rows + at);
            let tied: f64 = step.rows().map(|row| values[row] * levels.factor(row, node)).sum();
            step.events.clone().for_each(|event| sums[event] -= self.departed[event] * tied);
        }
        let sinks = if let Some((strata, last_rows)) = self.prefixes(levels) {
            strata.iter().for_each(|rows| accumulate(values[rows.clone()].iter_mut()));
            last_rows
        } else if let Some(running) = self.running(levels) {
            values.extend(running.over_rows(values));
            &self.sinks
        } else {
            values.resize(self.graph().nodes, 0.0);
            follow(self.graph().links.iter().map(|&[from, to]| (from, to)), values, levels);
            &self.sinks
        };
        sums.iter_mut().zip(sinks).for_each(|(sum, &node)| *sum += values[node as usize]);
    }

    /// The transpose: leaves in `values` each row's sum of the `terms` of the events whose risk
    /// sets hold it, in the share in which they do.
    #[inline(always)]
    pub fn sum_over_events(&self, levels: &Levels, terms: &[f64], values: &mut [f64]) {
        values.fill(0.0);
        let sinks = self.prefixes(levels).map_or(&self.sinks, |prefixes| &prefixes.1);
        terms.iter().zip(sinks).for_each(|(term, &node)| values[node as usize] += term);
        if let Some((strata, _)) = self.prefixes(levels) {
            strata.iter().for_each(|rows| accumulate(values[rows.clone()].iter_mut().rev()));
        } else if let Some(running) = self.running(levels) {
            let (of_rows, of_steps) = values.split_at_mut(self.rows);
            running.over_steps(of_steps, of_rows);
        } else {
            follow(self.graph().links.iter().rev().map(|&[from, to]| (to, from)), values, levels);
        }
        for &at in &self.ties {
            let (step, node) = (&self.steps[at], self.rows + at);
            let gone: f64 = step.events.clone().map(|k| self.departed[k] * terms[k]).sum();
            step.rows().for_each(|row| values[row] -= gone * levels.factor(row, node));
        }
    }
}

/// Replaces values by their running sum, two at a time so that fewer additions wait on each other.
#[inline(always)]
fn accumulate<'a>(mut values: impl Iterator<Item = &'a mut f64>) {
    let mut total = 0.0;
    while let Some(first) = values.next() {
        let own = *first;
        *first += total;
        if let Some(second) = values.next() {
            total += own + *second;
            *second = total;
        }
    }
}

/// Adds the first node of each pair to the second.
#[inline(always)]
fn follow(pairs: impl Iterator<Item = (u32, u32)>, values: &mut [f64], levels: &Levels) {
    let pairs = pairs.map(|(from, to)| (from as usize, to as usize));
    if levels.of_nodes.is_empty() {
        pairs.for_each(|(from, to)| values[to] += values[from]);
    } else {
        pairs.for_each(|(from, to)| values[to] += values[from] * levels.factor(from, to));
    }
}
