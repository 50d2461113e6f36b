//! The one path loop: each penalty from the solution before it.

use super::PathSolver;
use super::candidates::{Candidates, union};
use crate::Result;
use crate::design::Scan;
use crate::kernels::POINTS;
use crate::objective::{Coordinate, EntryWise, Scanner};
use crate::penalty::{Accuracy, Strength};
use crate::settings::Method;
use crate::solver::{Pace, Point, Solution, Solver, SolverAbreast};

/// The penalties that are solved one at a time where several together have failed.
const DETOUR: usize = 8;

/// With fewer penalties in a window, descent takes them one at a time.
const FEWEST_ABREAST: usize = 3;

/// With fewer columns than this, Newton steps are as quick, and twice as quick if they are correlated.
const NARROWEST_ABREAST: usize = 256;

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
    /// The penalties that are still to be solved one at a time, and those that the next failure will add.
    owed: usize,
    detour: usize,
}

impl Position {
    pub fn new(point: Point, strength: Strength, pace: Pace) -> Self {
        Self {
            point,
            strength,
            earlier: None,
            upcoming: None,
            span: usize::MAX,
            pace,
            owed: 0,
            detour: DETOUR,
        }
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

    fn window<'s>(&self, strengths: &'s [Strength], most: usize) -> &'s [Strength] {
        window(self.strength, strengths, most.min(self.span))
    }

    fn restart(&self, solver: &mut Solver, coordinates: Vec<Coordinate>) {
        solver.restart(coordinates, &self.point, self.strength);
        self.earlier.iter().for_each(|(point, strength)| solver.recall(point, *strength));
    }
}

/// The first of `strengths` that make up the window after the penalty `from`, of at most `most`.
fn window(from: Strength, strengths: &[Strength], most: usize) -> &[Strength] {
    // Windows of equal length leave no short one at the end.
    let even = strengths.len().div_ceil(strengths.len().div_ceil(most).max(1));
    let near = strengths.partition_point(|next| next.l1 >= Strength::REACH * from.l1);
    &strengths[..even.min(near.max(1))]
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
        let mut solutions = Vec::with_capacity(strengths.len());
        let penalised = strengths.partition_point(|&strength| strength != Strength::default());
        while self.most_columns >= self.penalty.columns.len() && solutions.len() < penalised {
            let ahead = &strengths[solutions.len()..penalised];
            if let owed @ 1.. = position.owed {
                position.owed = owed.saturating_sub(ahead.len());
                if owed >= ahead.len() {
                    break;
                }
                solutions.extend(self.trace_in_turn(position, (&ahead[..owed], &[]), accuracy)?);
                continue;
            }
            let together = if self.suits_blocks(ahead.len() > 2 || accuracy.sharpen, &position.pace)
            {
                let free = position.pace.forced().is_none() && ahead[0].l1 > 0.0;
                if free && self.puts_off_blocks(position.point.len()) {
                    position.owed = DETOUR;
                    continue;
                }
                self.trace_in_blocks(position, ahead, accuracy)?
            } else {
                let Some(coarse) = self.before_abreast(position, ahead) else { break };
                position.owed = coarse;
                if coarse > 0 {
                    continue;
                }
                self.trace_abreast(position, ahead, accuracy)?
            };
            position.follow(&together, ahead);
            if together.len() < ahead.len() {
                (position.owed, position.detour) = (position.detour, 2 * position.detour);
            }
            position.upcoming = None;
            solutions.extend(together);
        }
        let rest = (&strengths[solutions.len()..], &std::mem::take(&mut self.beyond)[..]);
        solutions.extend(self.trace_in_turn(position, rest, accuracy)?);
        Ok(solutions)
    }

    /// The objective, if descent can take several penalties abreast.
    fn entry_wise(&self) -> Option<&dyn EntryWise> {
        let endless = self.most_columns >= self.penalty.columns.len();
        self.objective.entry_wise().filter(|_| endless && self.penalty.groups.is_none())
    }

    fn suits_abreast(&self) -> bool {
        self.entry_wise().is_some() && self.penalty.columns.len() >= NARROWEST_ABREAST
    }

    /// The length of a leg near `stride` that leaves no point abreast idle.
    pub fn in_whole_windows(&self, stride: i32) -> i32 {
        let window = if self.suits_abreast() { (POINTS as u32).cast_signed() } else { 1 };
        (stride + window / 2) / window * window
    }

    /// How many of `strengths` come before those that are close enough together to go abreast.
    fn before_abreast(&self, from: &Position, strengths: &[Strength]) -> Option<usize> {
        self.entry_wise().filter(|_| strengths[0].l1 > 0.0)?;
        if let Some(method) = from.pace.forced() {
            return (method == Method::Abreast).then_some(0);
        } else if !self.suits_abreast() {
            return None;
        }
        let previous = std::iter::once(&from.strength).chain(strengths);
        (0..strengths.len())
            .zip(previous)
            .position(|(k, &from)| window(from, &strengths[k..], POINTS).len() >= FEWEST_ABREAST)
    }

    /// The solutions at the first of `strengths`: all of them, unless descent crawls.
    fn trace_abreast(
        &self,
        from: &Position,
        strengths: &[Strength],
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        let objective = self.entry_wise().expect("it suits");
        let unpenalised = self.coordinates_of(self.penalty.unpenalised().into_iter());
        let latest = (&from.point, from.strength);
        let earlier = from.earlier.as_ref().map_or(latest, |(point, strength)| (point, *strength));
        let (parts, coordinates) =
            ((objective, self.penalty, self.control), union(&unpenalised, &from.point));
        let mut solver = SolverAbreast::new(parts, &coordinates, [earlier, latest]);
        let (mut solutions, mut last) = (Vec::with_capacity(strengths.len()), from.strength);
        while let ahead @ [.., end] = window(last, &strengths[solutions.len()..], POINTS) {
            let (found, expected) = (solver.solve(ahead, accuracy)?, solutions.len() + ahead.len());
            solutions.extend(found);
            if solutions.len() < expected {
                break;
            }
            last = *end;
        }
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
