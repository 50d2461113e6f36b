//! Answers a task: prepares its training set once, then screens, traces and scores each request.

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use crate::data::{Columns, Rows};
use crate::design::{self, Design, Lengths};
use crate::family::Start;
use crate::objective::{Gram, Hessian, Likelihood, Objective};
use crate::path::{Null, RIDGE_MIXING, Scale, Tracer, lattice_value};
use crate::score::HeldOut;
use crate::solver::{Accuracy, Penalty, Point, Solution, Strength};
use crate::training::{Spectrum, TrainingSet, association, top_columns};
use crate::units::Units;
use crate::{
    Coefficients, Control, Detail, Family, Fit, Lambdas, Leg, Problem, Report, Request, Result,
    ScreenBy, Task,
};

/// Some of a training set's usable columns, ready to be fitted.
struct Selection<'a> {
    positions: Vec<usize>,
    columns: Columns,
    penalty: Penalty,
    storage: Storage<'a>,
    spectrum: Option<Arc<Spectrum>>,
}

enum Storage<'a> {
    Gram(&'a Gram),
    GramSubset(Gram),
    Design(Box<dyn Design + 'a>),
}

/// What all the requests of a task share.
struct Fitter<'a> {
    problem: &'a Problem<'a>,
    set: &'a TrainingSet<'a>,
    tests: Vec<HeldOut<'a>>,
    detail: Detail,
    control: &'a Control,
}

pub fn answer(problem: &Problem, task: &Task, control: &Control) -> Result<Report> {
    let began = Instant::now();
    let describe = task.detail == Detail::Description;
    let set = TrainingSet::new(problem, &task.train, describe, control)?;
    let tests =
        task.tests.iter().map(|cells| HeldOut::new(problem, &set, &task.train, cells)).collect();
    let fitter = Fitter { problem, set: &set, tests, detail: task.detail, control };

    let mut all = fitter.select(None);
    let (mut merit, mut screened) = (None::<(usize, Vec<f64>)>, None::<Selection>);
    let mut fits = Vec::with_capacity(task.requests.len());
    for request in &task.requests {
        let selection = if let Some(count) = request.screen {
            let ranked = match merit.take().filter(|(target, _)| *target == request.target) {
                Some((_, ranked)) => ranked,
                None => fitter.merit(&mut all, request.target)?,
            };
            let positions = top_columns(&ranked, &all.penalty, count);
            merit = Some((request.target, ranked));
            screened.take_if(|selection| selection.positions != positions);
            screened.get_or_insert_with(|| fitter.select(Some(positions)))
        } else {
            &mut all
        };
        let mut fit = fitter.fit(selection, request)?;
        fit.screened =
            (describe && request.screen.is_some()).then(|| selection.columns.index.clone());
        fits.push(fit);
        control.finish_one();
    }
    Ok(Report {
        fits,
        test_weights: fitter.tests.iter().map(HeldOut::weight).collect(),
        class_weights: set.class_weights.clone(),
        description: describe.then(|| set.describe()),
        seconds: began.elapsed().as_secs_f64(),
    })
}

/// One target's problem on one set of columns, with its null model.
struct Course<'a, 't> {
    tracer: &'a mut Tracer<'t>,
    units: Units<'a>,
    null: &'a Null,
}

impl<'a> Fitter<'a> {
    fn family(&self) -> Family {
        self.problem.settings.family
    }

    /// The usable columns at `positions`, or all of them.
    fn select(&self, positions: Option<Vec<usize>>) -> Selection<'a> {
        let usable = &self.set.columns;
        let columns =
            positions.as_ref().map_or_else(|| usable.clone(), |positions| usable.subset(positions));
        let penalty = self.set.penalty(&columns);
        let storage = match (self.set.tall_gram(), &positions) {
            (Some(gram), None) => Storage::Gram(gram),
            (Some(gram), Some(positions)) => Storage::GramSubset(gram.subset(positions)),
            (None, _) => {
                let roots =
                    self.set.weights().iter().map(|w| (w / self.set.total_weight).sqrt()).collect();
                let lengths = Lengths {
                    roots,
                    norms: penalty.columns.iter().map(|column| column.norm).collect(),
                };
                Storage::Design(design::new(
                    self.set.rows(),
                    columns.clone(),
                    lengths,
                    self.family().is_cox(),
                ))
            }
        };
        let positions = positions.unwrap_or_else(|| (0..usable.len()).collect());
        Selection { positions, penalty, columns, storage, spectrum: None }
    }

    fn likelihood<'o>(
        &self,
        design: &'o mut (dyn Design + '_),
        target: usize,
        gaussian: Hessian,
    ) -> (Box<dyn Objective + 'o>, Start) {
        let (loss, start) =
            self.family().loss(self.set.sample(target), self.problem.settings.intercept);
        let hessian = if self.family() == Family::Gaussian { gaussian } else { Hessian::Varying };
        (Box::new(Likelihood::new(design, loss, start.outputs.len(), hessian)), start)
    }

    fn objective<'o>(
        &self,
        storage: &'o mut Storage,
        positions: &[usize],
        target: usize,
    ) -> (Box<dyn Objective + 'o>, Start) {
        let gram = match storage {
            Storage::Design(design) => {
                return self.likelihood(design.as_mut(), target, Hessian::Constant);
            }
            Storage::Gram(gram) => &**gram,
            Storage::GramSubset(gram) => &*gram,
        };
        let (objective, start) = self.set.least_squares(target, gram, positions);
        (Box::new(objective), start)
    }

    fn tracer<'t>(
        &'t self,
        objective: &'t mut dyn Objective,
        penalty: &'t Penalty,
        start: &Start,
    ) -> Tracer<'t> {
        let settings = &self.problem.settings;
        let intercept =
            settings.intercept && !matches!(settings.family, Family::Gaussian | Family::Cox { .. });
        Tracer {
            objective,
            penalty,
            outputs: start.outputs.len(),
            intercept,
            max_iter: settings.max_iter,
            control: self.control,
        }
    }

    /// What screening ranks the usable columns by.
    fn merit(&self, all: &mut Selection, target: usize) -> Result<Vec<f64>> {
        let settings = &self.problem.settings;
        if settings.screen_by == ScreenBy::Variance {
            return Ok(all
                .columns
                .index
                .iter()
                .map(|&j| self.set.scaling.sd[j as usize])
                .collect());
        }
        let (mut objective, start) = self.objective(&mut all.storage, &all.positions, target);
        if start.settled {
            return Ok(vec![0.0; all.positions.len()]);
        }
        let mut tracer = self.tracer(objective.as_mut(), &all.penalty, &start);
        let mut null = tracer.null(start.noise)?;
        null.slope = tracer.objective.full_slope();
        let even = settings.family == Family::Gaussian || self.problem.outcomes.offset.is_none();
        let plain = even
            && settings.intercept
            && !settings.family.is_cox()
            && tracer.unpenalised().is_empty();
        let share = |&output: &usize| {
            if start.outputs.len() > 1 { start.intercepts[output].exp() } else { 1.0 }
        };
        association(
            &mut tracer,
            &null,
            plain.then(|| start.outputs.iter().map(share).collect::<Vec<_>>()).as_deref(),
        )
    }

    fn fit(&self, selection: &mut Selection, request: &Request) -> Result<Fit> {
        let Selection { positions, columns, penalty, storage, spectrum } = selection;
        let settings = &self.problem.settings;
        let rotates = request.l1_ratio == 0.0
            && matches!(storage, Storage::Design(_))
            && Spectrum::pays(self.set.count, penalty, self.set.rows().stored(columns));
        let (mut objective, start) = self.objective(storage, positions, request.target);
        let mut tracer = self.tracer(objective.as_mut(), penalty, &start);
        let mut null = if start.settled { Null::default() } else { tracer.null(start.noise)? };
        // Slopes place the lattice and the start of an L1 path. Ridge at given values needs neither.
        let placed = request.l1_ratio > 0.0 || matches!(request.lambdas, Lambdas::Legs(_));
        if placed && !start.settled {
            null.slope =
                tracer.leading_slopes(&null.solution.point, request.l1_ratio >= RIDGE_MIXING);
        }
        let response = if settings.family == Family::Gaussian { null.spread } else { 1.0 };
        let scale = Scale::new(
            (settings.convention, request.l1_ratio),
            (self.set.total_weight, response),
            &null,
            penalty,
        );
        let lattice = scale.lattice(&null, penalty);
        let stays_null = start.settled || (placed && lattice.is_none());
        if rotates && !stays_null && spectrum.is_none() {
            *spectrum = Some(self.spectrum(columns, penalty)?);
        }

        let units =
            Units { columns, penalty, start: &start, whole: self.set.tall_gram().is_some() };
        let mut course = Course { tracer: &mut tracer, units, null: &null };
        let legs: Vec<(i32, i32, Vec<f64>)> = match (&request.lambdas, lattice) {
            (Lambdas::Given(lambdas), _) => vec![(1, 0, lambdas.clone())],
            (Lambdas::Legs(_), None) => vec![(0, 0, vec![1.0])],
            (Lambdas::Legs(legs), Some(lattice)) => {
                let of_leg = |leg| {
                    (
                        leg,
                        lattice.leg(leg).next().unwrap_or(0),
                        lattice.leg(leg).map(lattice_value).collect(),
                    )
                };
                legs.clone().map(of_leg).collect()
            }
        };
        let mut fit = Fit { lattice, end: request.start.clone(), ..Fit::default() };
        for (number, first, lambdas) in legs {
            let from = fit.end.take().filter(|_| number > 0);
            let mut leg = Leg { first, ..Leg::default() };
            let models = match spectrum.as_ref().filter(|_| rotates) {
                _ if stays_null => Some(self.finish(
                    &mut course,
                    vec![null.solution.clone(); lambdas.len()],
                    request,
                    &mut leg,
                )?),
                Some(spectrum) => {
                    self.rotated(&mut course, spectrum, (&scale, &lambdas), request, &mut leg)?
                }
                None => {
                    let solutions =
                        self.solve(&mut course, from.as_ref(), (&scale, &lambdas), request.tol)?;
                    let models = self.finish(&mut course, solutions, request, &mut leg)?;
                    let (outputs, count) = (settings.family.outputs(), lambdas.len());
                    let resumable = matches!(request.lambdas, Lambdas::Legs(_));
                    fit.end =
                        resumable.then(|| models.only((count - 1) * outputs..count * outputs));
                    Some(models)
                }
            };
            leg.coefficients = models.filter(|_| self.detail > Detail::Scores);
            fit.legs.push(leg);
        }
        Ok(fit)
    }

    fn spectrum(&self, columns: &Columns, penalty: &Penalty) -> Result<Arc<Spectrum>> {
        let key = [self.set.cells.to_vec(), columns.index.clone()];
        let spectra = || self.problem.spectra.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = spectra().remove(&key).filter(|_| self.tests.is_empty()) {
            return Ok(kept);
        }
        let tests: Vec<&Rows> = self.tests.iter().map(HeldOut::rows).collect();
        let train = (self.set.rows(), &self.set.weights()[..]);
        let spectrum = Arc::new(Spectrum::new(train, &tests, (columns, penalty), self.control)?);
        if self.detail > Detail::Scores {
            spectra().insert(key, spectrum.clone());
        }
        Ok(spectrum)
    }

    fn accuracy(&self, course: &Course, tol: f64) -> Accuracy {
        Accuracy {
            tol,
            floor: course.null.floor,
            max_iter: self.problem.settings.max_iter,
            sharpen: false,
        }
    }

    /// The solutions at `lambdas`, from a model near the first of them or else from the null model.
    fn solve(
        &self,
        course: &mut Course,
        from: Option<&Coefficients>,
        (scale, lambdas): (&Scale, &[f64]),
        tol: f64,
    ) -> Result<Vec<Solution>> {
        let (point, strength): (Point, _) = match from {
            Some(model) => {
                (course.units.point(model, course.tracer.intercept), scale.strength(lambdas[0]))
            }
            None => (course.null.solution.point.clone(), Strength { l1: scale.entry, l2: 0.0 }),
        };
        let (strengths, positions) = scale.schedule(strength, lambdas);
        let sharpen = from.is_some() && lambdas.len() == 1 && self.family() != Family::Gaussian;
        let accuracy = Accuracy { sharpen, ..self.accuracy(course, tol) };
        let mut solutions = course.tracer.trace((&point, strength), &strengths, accuracy)?;
        Ok(positions.into_iter().map(|at| std::mem::take(&mut solutions[at])).collect())
    }

    /// Relaxes the solutions if asked to, notes their accuracy in `leg`, and returns them as models.
    fn models(
        &self,
        course: &mut Course,
        mut solutions: Vec<Solution>,
        tol: f64,
        leg: &mut Leg,
    ) -> Result<Coefficients> {
        leg.violation = solutions.iter().map(|solution| solution.excess * tol).collect();
        leg.iterations = solutions.iter().map(|solution| solution.iterations).collect();
        if !self.problem.settings.blends.is_empty() {
            let (most, accuracy) = (self.set.count.saturating_sub(3), self.accuracy(course, tol));
            let refits = if course.units.start.settled {
                solutions.clone()
            } else {
                course.tracer.relax(&solutions, most, accuracy)?
            };
            leg.violation
                .iter_mut()
                .zip(&refits)
                .for_each(|(worst, refit)| *worst = worst.max(refit.excess * tol));
            solutions.extend(refits);
        }
        for (m, solution) in solutions.iter_mut().enumerate() {
            course.tracer.balance(&mut solution.point, m >= leg.violation.len());
        }
        Ok(course.units.coefficients(&solutions))
    }

    /// As [`models`](Self::models), and scores them too.
    fn finish(
        &self,
        course: &mut Course,
        solutions: Vec<Solution>,
        request: &Request,
        leg: &mut Leg,
    ) -> Result<Coefficients> {
        let models = self.models(course, solutions, request.tol, leg)?;
        self.tests.iter().for_each(|test| {
            test.score(request.target, &models, leg.violation.len(), None, &mut leg.scores)
        });
        Ok(models)
    }

    /// Fits and scores a leg of wide ridge on its components. Returns the models if they are wanted.
    fn rotated(
        &self,
        course: &mut Course,
        spectrum: &Spectrum,
        path: (&Scale, &[f64]),
        request: &Request,
        leg: &mut Leg,
    ) -> Result<Option<Coefficients>> {
        let (matrix, (scale, lambdas)) = (spectrum.matrix()?, path);
        let rows = Rows::new(matrix, self.set.rows().list().to_vec());
        let columns = Columns::raw((0..matrix.columns() as u32).collect());
        let mut design =
            design::new(&rows, columns.clone(), Lengths::default(), self.family().is_cox());
        let hessian = if matrix.columns() == rows.len() {
            Hessian::ConstantDiagonal
        } else {
            Hessian::Constant
        };
        let (mut objective, start) = self.likelihood(design.as_mut(), request.target, hessian);
        let mut tracer = self.tracer(objective.as_mut(), &spectrum.penalty, &start);
        let null = Null { floor: (course.null.floor / 16.0).max(start.noise), ..Null::default() };
        let units =
            Units { columns: &columns, penalty: &spectrum.penalty, start: &start, whole: true };
        let mut small = Course { tracer: &mut tracer, units, null: &null };
        let solutions = self.solve(&mut small, None, path, request.tol * spectrum.tightening)?;
        let models = self.models(&mut small, solutions, request.tol, leg)?;
        let expand = || spectrum.expand(&models, self.set.rows(), course.units.columns);

        // The eigenvalues are only good to ε times the largest. Where the penalty does not cover
        // that, the solutions are checked, and finished if need be, on the original columns.
        let doubt =
            |lambda: f64| 16.0 * f64::EPSILON * spectrum.largest / scale.strength(lambda).l2;
        leg.violation
            .iter_mut()
            .zip(lambdas)
            .for_each(|(worst, &lambda)| *worst = worst.max(doubt(lambda)));
        if doubt(lambdas[lambdas.len() - 1]) > request.tol {
            let (expanded, outputs) = (expand(), self.family().outputs());
            let polish = |m: usize| {
                let start = expanded.only(m * outputs..(m + 1) * outputs);
                Ok(self
                    .solve(course, Some(&start), (scale, &lambdas[m..=m]), request.tol)?
                    .remove(0))
            };
            let solutions = (0..lambdas.len()).map(polish).collect::<Result<_>>()?;
            return self.finish(course, solutions, request, leg).map(Some);
        }
        self.tests.iter().for_each(|test| {
            test.score(request.target, &models, lambdas.len(), Some(matrix), &mut leg.scores)
        });
        Ok((self.detail > Detail::Scores).then(expand))
    }
}
