//! Paths on random problems meet the optimality conditions, recomputed here from plain loops.

use proptest::prelude::*;

use super::{PathSolver, Position};
use crate::data::{Columns, Matrix, Order, Rows, Values};
use crate::design::{self, Lengths};
use crate::family::Cox;
use crate::objective::{Hessian, Likelihood};
use crate::penalty::{Accuracy, ColumnPenalty, Penalty, Strength};
use crate::solver::Pace;
use crate::testing::{Draws, entries_of, families, seeded};
use crate::{Control, Family, Method};

const TOL: f64 = 1e-4;

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn every_solution_is_optimal(
        family in families(),
        n in 20..60usize,
        // The larger number is solved on working sets.
        p in prop::sample::select(vec![5usize, 200]),
        l1_ratio in prop::sample::select(vec![0.0, 0.3, 1.0]),
        bound in prop::sample::select(vec![0.2, f64::INFINITY]),
        method in prop::sample::select(vec![None, Some(Method::Descent), Some(Method::Newton), Some(Method::Blocks), Some(Method::Abreast)]),
        // Column j is in group j modulo this, so the last makes groups of one.
        groups in prop::sample::select(vec![2usize, 40, 200, 200]),
        joint: bool,
        sparse: bool,
        seed: u64,
    ) {
        let mut draws = Draws(seed);
        let mut x = draws.vector(n * p, -1.7, 1.7);
        x[n..].iter_mut().filter(|x| sparse && x.abs() < 1.2).for_each(|x| *x = 0.0);
        let mut sample = draws.sample(family, &x[..n]);
        if family.is_cox() {
            let order = Cox::of_unordered(&mut sample, true).1;
            x = x.chunks(n).flat_map(|column| order.iter().map(|&i| column[i as usize])).collect();
        }
        let (loss, outputs) = (family.loss(sample.clone(), true).0, family.outputs());
        let weights = loss.weights().to_vec();
        let norms: Vec<f64> = x.chunks(n).map(|z| (0..n).map(|i| weights[i] * z[i] * z[i]).sum::<f64>().sqrt()).collect();
        let factors = draws.vector(p, 0.5, 2.0);
        let column = |j: usize| ColumnPenalty { factor: factors[j % groups], unit: 1.0, lower: -bound, upper: 2.0 * bound, norm: norms[j] };
        let labels: Vec<u32> = (0..p).map(|j| (j % groups) as u32).collect();
        let penalty = Penalty::new((0..p).map(column).collect(), 0.5).grouped(&labels, joint && outputs > 1);

        let (starts, indices, values) = entries_of(&x, n);
        let matrix = if sparse { Matrix::sparse(n, &starts, &indices, &values) } else { Matrix::dense(Values::F64(&x), n, p, Order::ColumnMajor) };
        let rows = Rows::new(&matrix.unwrap(), (0..n as u32).collect());
        let lengths = Lengths { roots: weights[..n].iter().map(|w| w.sqrt()).collect(), norms: norms.clone(), ..Lengths::default() };
        let mut design = design::new(&rows, Columns::raw((0..p as u32).collect()).into(), lengths, true);
        let hessian = if family == Family::Gaussian { Hessian::Constant } else { Hessian::Varying };
        let mut objective = Likelihood::new(design.as_mut(), family.loss(sample, true).0, (outputs, true), hessian);
        let (control, intercept) = (Control::default(), !family.is_cox());
        let mut solver = PathSolver { objective: &mut objective, penalty: &penalty, outputs, intercept, count: n, most_columns: usize::MAX, beyond: Vec::new(), max_iter: 1000, control: &control };
        let strength = |lambda: f64| Strength { l1: lambda * l1_ratio, l2: lambda * (1.0 - l1_ratio) };
        let strengths: Vec<_> = (0..16).map(|k| strength(0.75f64.powi(k))).collect();
        let accuracy = Accuracy { tol: TOL, floor: 1e-12, noise: 0.0, max_iter: 1000, sharpen: false };
        let start = solver.null(0.0).unwrap().solution.point;
        let mut position = Position::new(start, strength(2.0), Pace::new(method));
        let path = solver.trace(&mut position, &strengths, accuracy).unwrap();

        prop_assert!(path[15].point.iter().any(|term| (term.0.column as usize) < p));
        for (solution, Strength { l1, l2 }) in path.iter().zip(strengths) {
            let (len, mut b) = (weights.len(), vec![vec![0.0; p + 1]; outputs]);
            solution.point.iter().for_each(|&(at, value)| b[at.output as usize][at.column as usize] = value);
            let predict = |b: &Vec<f64>, i: usize| if i < n { b[p] + (0..p).map(|j| b[j] * x[j * n + i]).sum::<f64>() } else { 0.0 };
            let mut residual: Vec<f64> = b.iter().flat_map(|b| (0..len).map(move |i| predict(b, i))).collect();
            loss.evaluate(0..len, &mut residual, &mut vec![0.0; len * loss.state_width()]);
            let largest = b.iter().flat_map(|b| &b[..p]).fold(0.0, |most: f64, b| most.max(b.abs()));
            let limit = 1.001 * TOL * (l1 + l2 * largest);
            prop_assert!(residual.chunks(len).all(|residual| residual.iter().sum::<f64>().abs() <= limit));
            // Ridge ties nothing together.
            let (count, together) = if l1 == 0.0 { (p, 1) } else { (groups, if joint { outputs } else { 1 }) };
            for (first, group) in (0..outputs).step_by(together).flat_map(|k| (0..count.min(p)).map(move |g| (k, g))) {
                let block = || (first..first + together).flat_map(|k| (group..p).step_by(count).map(move |j| (k, j)));
                let norm = block().map(|(k, j)| b[k][j] * b[k][j]).sum::<f64>().sqrt();
                let descent = |(k, j): (usize, usize)| {
                    let gradient = (0..n).map(|i| x[j * n + i] * residual[k * len + i]).sum::<f64>() / factors[j % groups];
                    let descent = gradient - if norm > 0.0 { (l2 + l1 / norm) * b[k][j] } else { 0.0 };
                    let held = if descent > 0.0 { b[k][j] >= 2.0 * bound } else { b[k][j] <= -bound };
                    if held { 0.0 } else { descent }
                };
                let length = block().map(|at| descent(at).powi(2)).sum::<f64>().sqrt();
                prop_assert!(length <= limit + l1 * f64::from(norm == 0.0));
            }
        }
    }
}

/// A shift of every class's intercept changes nothing, and must not grow from round to round.
#[test]
fn blocks_of_many_classes_do_not_drift() {
    let (n, p, outputs) = (2000, 30, 10);
    let (mut draws, family) = (Draws(1), Family::Multinomial { classes: outputs });
    let x = draws.vector(n * p, -1.7, 1.7);
    let mut sample = draws.sample(family, &x[..n]);
    sample.y.iter_mut().for_each(|y| *y = (*y + 8.0 * draws.uniform()).floor() % 10.0);
    let loss = family.loss(sample, true).0;
    let column = ColumnPenalty {
        factor: 1.0,
        unit: 1.0,
        lower: f64::NEG_INFINITY,
        upper: f64::INFINITY,
        norm: 1.0,
    };
    let penalty = Penalty::new(vec![column; p], 0.5);
    let matrix = Matrix::dense(Values::F64(&x), n, p, Order::ColumnMajor).unwrap();
    let rows = Rows::new(&matrix, (0..n as u32).collect());
    let roots = loss.weights()[..n].iter().map(|w| w.sqrt()).collect();
    let lengths = Lengths { roots, norms: vec![1.0; p], ..Lengths::default() };
    let mut design =
        design::new(&rows, Columns::raw((0..p as u32).collect()).into(), lengths, true);
    let mut objective = Likelihood::new(design.as_mut(), loss, (outputs, true), Hessian::Varying);
    let mut solver = PathSolver {
        objective: &mut objective,
        penalty: &penalty,
        outputs,
        intercept: true,
        count: n,
        most_columns: usize::MAX,
        beyond: Vec::new(),
        max_iter: 1000,
        control: &Control::default(),
    };
    let strength = |k: i32| Strength { l1: 0.9f64.powi(k), l2: 0.0 };
    let strengths: Vec<_> = (1..=100).map(strength).collect();
    let accuracy = Accuracy { tol: TOL, floor: 1e-12, noise: 0.0, max_iter: 1000, sharpen: false };
    let start = solver.null(0.0).unwrap().solution.point;
    let position = Position::new(start, strength(0), Pace::new(None));
    let path = solver.trace_in_blocks(&position, &strengths, accuracy).unwrap();

    assert_eq!(path.len(), strengths.len(), "blocks gave up");
    let values = path.iter().flat_map(|solution| &solution.point).map(|term| term.1.abs());
    let largest = values.fold(0.0, f64::max);
    assert!(largest < 50.0, "a coefficient drifted to {largest}");
}
