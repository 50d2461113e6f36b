//! The one path loop: each penalty from the solution before it.

use super::PathSolver;
use super::candidates::{Candidates, union};
use crate::Result;
use crate::design::Scan;
use crate::objective::{Coordinate, Scanner};
use crate::penalty::{Accuracy, Strength};
use crate::solver::{Pace, Point, Solution, Solver};

/// The penalties that are solved one at a time where a block has failed.
const DETOUR: usize = 8;

/// After a window has to be solved again, a model with over `MANY` coefficients takes short ones.
/// With groups they are one longer, since a restart costs more.
const MANY: usize = 100;
const SHORT_WINDOW: usize = 3;

/// Where a path stands, with all that it needs to go on.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Position {
    /// The solution at `strength`, or a point near it.
    pub point: Point,
    pub strength: Strength,
    /// The solution before that one.
    earlier: Option<(Point, Strength)>,
    /// The working set for the next penalties, if a scan has chosen one.
    upcoming: Option<Vec<Coordinate>>,
    /// The most penalties in the next window.
    span: usize,
    pace: Pace,
}

impl Position {
    pub fn new(point: Point, strength: Strength, pace: Pace) -> Self {
        Self { point, strength, earlier: None, upcoming: None, span: usize::MAX, pace }
    }

    /// Moves on to the last of `solutions`, which are those at the first of `strengths`.
    fn follow(&mut self, solutions: &[Solution], strengths: &[Strength]) {
        for k in solutions.len().saturating_sub(2)..solutions.len() {
            let point = std::mem::replace(&mut self.point, solutions[k].point.clone());
            let strength = std::mem::replace(&mut self.strength, strengths[k]);
            if strength != self.strength {
                self.earlier = Some((point, strength));
            }
        }
    }

    /// The first of `strengths` that make up the next window, of at most `most`.
    fn window<'s>(&self, strengths: &'s [Strength], most: usize) -> &'s [Strength] {
        // Windows of equal length leave no short one at the end.
        let even = strengths.len().div_ceil(strengths.len().div_ceil(most.min(self.span)).max(1));
        let near = strengths.partition_point(|next| next.l1 >= Strength::REACH * self.strength.l1);
        &strengths[..even.min(near.max(1))]
    }

    fn restart(&self, solver: &mut Solver, coordinates: Vec<Coordinate>) {
        solver.restart(coordinates, &self.point, self.strength);
        self.earlier.iter().for_each(|(point, strength)| solver.recall(point, *strength));
    }
}

fn scanner<'s>(solver: &'s mut Solver) -> &'s mut dyn Scanner {
    solver.objective().scanner().expect("there is a window only with a scanner")
}

impl<'a> PathSolver<'a> {
    /// Tells whether a solution ends the path.
    fn ending(&self) -> impl Fn(&Solution) -> bool + use<'a> {
        let (penalty, most) = (self.penalty, self.most_columns);
        move |last| last.point.len() > most && Self::selected(penalty, &last.point) > most
    }

    /// Solves at each of `strengths`, which descend, and leaves `position` at the last.
    pub fn trace(
        &mut self,
        position: &mut Position,
        strengths: &[Strength],
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        if let Some(solutions) = self.trace_responses(position, strengths, accuracy)? {
            return Ok(solutions);
        }
        let mut solutions = Vec::with_capacity(strengths.len());
        let penalised = strengths.partition_point(|&strength| strength != Strength::default());
        let (mut detour, endless) = (DETOUR, self.most_columns >= self.penalty.columns.len());
        while endless
            && self.suits_blocks(
                penalised.saturating_sub(solutions.len()) > 2 || accuracy.sharpen,
                &position.pace,
            )
            && solutions.len() < penalised
        {
            let ahead = &strengths[solutions.len()..penalised];
            let together = self.trace_in_blocks(position, ahead, accuracy)?;
            position.follow(&together, ahead);
            let rest = &ahead[together.len()..ahead.len().min(together.len() + detour)];
            solutions.extend(together);
            solutions.extend(self.trace_in_turn(position, (rest, &[]), accuracy)?);
            detour *= 2;
        }
        let rest = (&strengths[solutions.len()..], &std::mem::take(&mut self.beyond)[..]);
        solutions.extend(self.trace_in_turn(position, rest, accuracy)?);
        Ok(solutions)
    }

    /// A window of penalties is solved on a working set, and then one pass checks every other
    /// column. The path goes on from the first penalty at which one of them should have entered.
    pub(super) fn trace_in_turn(
        &mut self,
        position: &mut Position,
        (strengths, beyond): (&[Strength], &[Strength]),
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        let Some(first) = strengths.first() else { return Ok(Vec::new()) };
        let window = self.window().filter(|_| first.l1 > 0.0);
        let (width, outputs, intercept) =
            (self.penalty.columns.len(), self.outputs, self.intercept);
        let unpenalised = self.coordinates_of(self.penalty.unpenalised().into_iter());
        let ends = self.ending();
        position.pace.horizon = strengths.len();
        let mut solver = Solver::new(self.objective, self.penalty, position.pace, self.control);
        let mut solutions: Vec<Solution> = Vec::with_capacity(strengths.len());

        if let Some(window) = window {
            let (mut candidates, mut scan) =
                (Candidates::new(self.penalty, outputs), Scan::default());
            let (mut chosen, mut retries) = (position.upcoming.take(), 0);
            loop {
                let ahead = position.window(&strengths[solutions.len()..], window);
                let (mut pending, mut scanned) = (Vec::new(), vec![position.strength.l1]);
                if let Some(chosen) = chosen {
                    if ahead[ahead.len() - 1].l1 == 0.0 || 2 * chosen.len() > width * outputs {
                        break;
                    }
                    position.restart(&mut solver, chosen);
                    solver.announce(ahead);
                    for &strength in ahead {
                        pending.push(solver.solve(strength, accuracy)?);
                        scanner(&mut solver).remember();
                        if pending.last().is_some_and(&ends) {
                            break;
                        }
                    }
                    scanned = ahead[..pending.len()].iter().map(|strength| strength.l1).collect();
                } else {
                    position.restart(&mut solver, union(&unpenalised, &position.point));
                    scanner(&mut solver).remember();
                }
                scanner(&mut solver).scan(&mut scan);
                let sound =
                    candidates.review(&scan, &scanned, solver.coordinates()).min(pending.len());
                retries = if sound == 0 && !pending.is_empty() { retries + 1 } else { 0 };

                // Where many columns enter at each penalty, they cannot be foreseen far ahead.
                if pending.len() > sound + 2 && position.point.len() > MANY {
                    position.span = SHORT_WINDOW + usize::from(self.penalty.groups.is_some());
                }
                // The first unsound solution is the best place to solve its penalty again from.
                position.follow(&pending[..pending.len().min(sound + 1)], ahead);
                position.pace = solver.pace;
                solutions.extend(pending.into_iter().take(sound));

                if solutions.last().is_some_and(&ends) {
                    return Ok(solutions);
                }
                let next = position.window(&strengths[solutions.len()..], window).last();
                let Some(goal) = next.or(position.window(beyond, window).last()) else {
                    return Ok(solutions);
                };
                let required = union(&unpenalised, &position.point);
                chosen = Some(candidates.choose(
                    &scan,
                    &scanned,
                    goal.l1,
                    required,
                    solver.coordinates(),
                    retries,
                ));
                if next.is_none() {
                    position.upcoming = chosen;
                    return Ok(solutions);
                }
            }
        }
        let (done, everything) =
            (solutions.len(), super::coordinates_of(0..width, width, (outputs, intercept)));
        position.restart(&mut solver, everything);
        solver.announce(&strengths[done..]);
        position.upcoming = None;
        for &strength in &strengths[done..] {
            solutions.push(solver.solve(strength, accuracy)?);
            if solutions.last().is_some_and(&ends) {
                break;
            }
        }
        position.follow(&solutions[done..], &strengths[done..]);
        position.pace = solver.pace;
        Ok(solutions)
    }
}
