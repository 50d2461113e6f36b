//! Between the solver's coordinates and models in the data's units.

use crate::Coefficients;
use crate::data::Columns;
use crate::family::Start;
use crate::objective::Coordinate;
use crate::penalty::Penalty;
use crate::solver::{Point, Solution};

pub struct Units<'a> {
    pub columns: &'a Columns,
    pub penalty: &'a Penalty,
    pub start: &'a Start,
    /// Models list every column, used or not, so that those of many targets line up.
    pub whole: bool,
}

impl Units<'_> {
    pub fn coefficients(&self, solutions: &[Solution]) -> Coefficients {
        let (p, outputs) = (self.columns.len(), self.start.intercepts.len());
        let mut used = vec![self.whole; p + 1];
        for solution in solutions.iter().filter(|_| !self.whole) {
            solution.point.iter().for_each(|term| used[term.0.column as usize] = true);
        }
        let positions: Vec<usize> = (0..p).filter(|&j| used[j]).collect();
        let mut place = vec![0; p];
        positions.iter().enumerate().for_each(|(at, &j)| place[j] = at);

        let width = positions.len();
        let mut intercepts = self.start.intercepts.repeat(solutions.len());
        let mut values = vec![0.0; intercepts.len() * width];
        for (m, solution) in solutions.iter().enumerate() {
            for &(Coordinate { output, column }, b) in &solution.point {
                let (predictor, j) =
                    (m * outputs + self.start.outputs[output as usize], column as usize);
                if j == p {
                    intercepts[predictor] += b;
                } else {
                    values[predictor * width + place[j]] = b * self.columns.factor[j];
                }
            }
        }
        Coefficients::on(self.columns.subset(&positions), intercepts, values)
    }

    /// The point of one model. Columns that are not among these are left out.
    pub fn point(&self, model: &Coefficients, intercept: bool) -> Point {
        let mut point = Point::new();
        for (output, &class) in (0..).zip(&self.start.outputs) {
            let mut j = 0;
            for (column, &value) in model.columns.iter().zip(model.of(class..class + 1)) {
                j += self.columns.index[j..].iter().take_while(|other| *other < column).count();
                if value != 0.0 && self.columns.index.get(j) == Some(column) {
                    let (b, limits) = (value / self.columns.factor[j], &self.penalty.columns[j]);
                    let at = Coordinate { output, column: j as u32 };
                    point.push((at, b.clamp(limits.lower, limits.upper)));
                }
            }
            if intercept {
                let at = Coordinate { output, column: self.columns.len() as u32 };
                point.push((at, model.intercepts[class] - self.start.intercepts[class]));
            }
        }
        point
    }
}
