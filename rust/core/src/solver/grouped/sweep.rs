//! The inner loop: each block in turn moves to the minimum of the model plus its penalty.

use super::frame::Frame;
use super::lanes::{ZERO, total, update};
use super::model::{Model, Since};
use super::step::step;
use crate::kernels::{larger, vectorized};
use crate::solver::descent::shuffle;

/// Descent converges while a step meets under twice the curvature that its metric expected. Past
/// this multiple the metric is raised, and the block steps again.
const OVERSHOOT: f64 = 1.7;
/// A block is new until it has been nonzero at this many penalties. If it starts at over `STARTLED`
/// times the target, it steps twice. Both were set on wide pathways and multi-task data.
const YOUNG: u8 = 2;
const STARTLED: f64 = 2.0;

impl Frame {
    /// Steps in the members that are zero or new. A line through the last two solutions misses them
    /// by far the most, and their steps would undo those of the others.
    pub fn start(&mut self, model: &mut dyn Model, target: f64) {
        let all = 0..self.members.len() as u32;
        let mut new: Vec<_> =
            all.clone().filter(|&at| self.members[at as usize].age < YOUNG).collect();
        let (_, mut restless) = self.pass(&mut new, model, STARTLED * target);
        self.pass(&mut restless, model, target);
        self.order.clear();
        self.order.extend(all.filter(|&at| !self.members[at as usize].is_idle));
    }

    /// Steps once in every member, and then in those that are still over `target` while they are
    /// few. Returns the worst violation that the first pass met, as a multiple of its limit.
    pub fn sweep(&mut self, model: &mut dyn Model, target: f64) -> f64 {
        let mut order = std::mem::take(&mut self.order);
        let (first, mut restless) = self.pass(&mut order, model, target);
        let (mut worst, mut visits) = (first, 0);
        while worst > target && 4 * restless.len() < 3 * order.len() && visits < 2 * order.len() {
            visits += restless.len();
            (worst, restless) = self.pass(&mut restless, model, target);
        }
        self.order = order;
        first
    }

    /// Carries every block on by `share` of its change `since` the last such call. Returns whether
    /// it could.
    pub fn coast(&mut self, model: &mut dyn Model, since: Since, share: f64) -> bool {
        if self.members.iter().any(|member| member.bounds.is_some()) || !model.coast(since, share) {
            return false;
        }
        let earlier = &mut self.earlier[since as usize];
        earlier.resize(self.u.len(), ZERO);
        vectorized!({
            for (now, earlier) in
                self.u.as_flattened_mut().iter_mut().zip(earlier.as_flattened_mut())
            {
                *now += share * (*now - std::mem::replace(earlier, *now));
            }
            for (index, member) in self.members.iter_mut().enumerate().filter(|_| share > 0.0) {
                let (u, before) =
                    (&mut self.u[member.lanes.clone()], &earlier[member.lanes.clone()]);
                member.norm = total(u.len(), |i, k| u[i][k] * u[i][k]).sqrt();
                // A block stops at zero.
                if total(u.len(), |i, k| u[i][k] * before[i][k]) <= 0.0
                    && member.norm > 0.0
                    && member.l1 > 0.0
                {
                    update(u, |_, _, value| -value);
                    self.metrics.all[member.metric].coefficients_in_b(u, &mut self.values);
                    model.step(index, &self.values.as_flattened()[..member.span.len()]);
                    u.fill(ZERO);
                    member.norm = 0.0;
                }
            }
        });
        true
    }

    /// Steps once in each of `members`. Returns the worst violation, and those that were over `calm`.
    fn pass(&mut self, members: &mut [u32], model: &mut dyn Model, calm: f64) -> (f64, Vec<u32>) {
        shuffle(members, &mut self.seed);

        vectorized!({
            let (mut worst, mut restless, mut count) = (0.0, members.to_vec(), 0);
            for (at, &member) in members.iter().enumerate() {
                // The processor cannot foresee a shuffled order.
                if let Some(&next) = members.get(at + 1) {
                    model.prefetch(next as usize);
                }
                let mut ratio = 0.0;
                for attempt in 0..4 {
                    let (violation, overshot) = self.visit(member as usize, model);
                    ratio = if attempt == 0 { violation } else { ratio };
                    if !overshot {
                        break;
                    }
                }
                (worst, restless[count]) = (larger(ratio, worst), member);
                count += usize::from(ratio > calm);
            }
            restless.truncate(count);
            (worst, restless)
        })
    }

    /// Returns the member's violation before its step, and whether that step went too far.
    #[inline(always)]
    fn visit(&mut self, index: usize, model: &mut dyn Model) -> (f64, bool) {
        let (member, values) = (&mut self.members[index], &mut self.values[..]);
        let (metric, u) = (&mut self.metrics.all[member.metric], &mut self.u[member.lanes.clone()]);
        let (count, gradient) = (member.span.len(), &self.neg_gradient[member.lanes.clone()]);
        match gradient {
            [short] => values[0] = *short,
            long => values[..long.len()].copy_from_slice(long),
        }
        model.subtract(index, &mut values.as_flattened_mut()[..count]);
        let block = (&mut *member, &*metric, self.weight);
        // The vectors of a short block stay in registers.
        let (ratio, foreseen) = match u.len() {
            1 => step(
                block,
                &mut u[..1],
                values,
                [&mut [ZERO], &mut [ZERO], &mut [ZERO], &mut [ZERO]],
            ),
            2 => step(
                block,
                &mut u[..2],
                values,
                [&mut [ZERO; 2], &mut [ZERO; 2], &mut [ZERO; 2], &mut [ZERO; 2]],
            ),
            len => step(block, u, values, self.spare.each_mut().map(|spare| &mut spare[..len])),
        };
        if ratio == 0.0 {
            return (0.0, false);
        }
        let met = model.step(index, &values.as_flattened()[..count]);
        let overshot = met > OVERSHOOT * foreseen && foreseen > 0.0;
        if overshot {
            update(&mut metric.curvature, |_, _, value| value * (met / foreseen));
            metric.round.iter_mut().for_each(|round| round.curvature *= met / foreseen);
            member.round = metric.round;
        }
        (ratio, overshot)
    }
}
