//! Answers a task: prepares its training set once, then screens, traces and scores each request.

mod compact;
mod held_out;
mod path_fit;
mod ridge;
mod rotated;
mod selection;
mod units;

use std::sync::Arc;
use std::time::Instant;

use held_out::HeldOut;
use path_fit::PathFit;
pub use ridge::Decomposition;
use ridge::is_factored;
use selection::Selection;

use crate::path::lattice_value;
use crate::solver::Solution;
use crate::spectrum::Projection;
use crate::training::TrainingSet;
use crate::{
    Coefficients, Control, Detail, Fit, Lambdas, Lattice, Leg, Problem, Report, Request, Result,
    Task, WarmStart,
};

/// What all the requests of a task share.
struct Fitter<'a> {
    problem: &'a Problem<'a>,
    set: &'a TrainingSet<'a>,
    tests: Vec<HeldOut<'a>>,
    task: &'a Task,
    /// The bytes that a warm start may keep.
    allowance: usize,
    control: &'a Control,
}

pub fn answer(
    problem: &Problem,
    task: &Task,
    allowance: usize,
    control: &Control,
) -> Result<Report> {
    let began = Instant::now();
    let describe = task.detail == Detail::Description;
    let known = task.requests.iter().find_map(|request| request.start.as_ref()?.scaling.clone());
    let set = TrainingSet::new(problem, &task.train, describe, known, control)?;
    let tests = task.tests.iter().map(|cells| HeldOut::new(problem, &set, cells)).collect();
    let fitter = Fitter { problem, set: &set, tests, task, allowance, control };

    let mut fits = Vec::with_capacity(task.requests.len());
    for requests in task.requests.chunk_by(|a, b| a.factors == b.factors) {
        fitter.fit_each(requests, &mut fits)?;
    }
    let factors = task.requests.first().and_then(|request| request.factors.as_deref());
    Ok(Report {
        fits,
        test_weights: fitter.tests.iter().map(HeldOut::weight).collect(),
        class_weights: set.class_weights.clone(),
        description: describe.then(|| set.describe(factors)),
        seconds: began.elapsed().as_secs_f64(),
    })
}

/// The values of λ in one leg.
struct Stage {
    /// The lattice index of the first.
    first: i32,
    lambdas: Vec<f64>,
    /// Whether it goes on from the model before it, if there is one.
    continues: bool,
    /// Those of the next leg.
    beyond: Vec<f64>,
}

fn stages(lambdas: &Lambdas, lattice: Option<Lattice>) -> Vec<Stage> {
    match (lambdas, lattice) {
        (Lambdas::Given(lambdas) | Lambdas::GivenLeg(lambdas), _) => {
            vec![Stage { first: 0, lambdas: lambdas.clone(), continues: true, beyond: vec![] }]
        }
        (Lambdas::Legs(_), None) => {
            vec![Stage { first: 0, lambdas: vec![1.0], continues: false, beyond: vec![] }]
        }
        (Lambdas::Legs(legs), Some(lattice)) => {
            let stage = |leg| Stage {
                first: lattice.leg(leg).next().unwrap_or(0),
                lambdas: lattice.leg(leg).map(lattice_value).collect(),
                continues: leg > 0,
                beyond: lattice.leg(leg + 1).filter(|_| leg >= 0).map(lattice_value).collect(),
            };
            legs.clone().map(stage).collect()
        }
    }
}

impl<'a> Fitter<'a> {
    /// Screens and fits `requests`, which all have the same factors.
    fn fit_each(&self, requests: &'a [Request], fits: &mut Vec<Fit>) -> Result<()> {
        let mut all = Selection::all(self.set, requests[0].factors.as_deref());
        if requests.iter().all(|request| request.screen.is_none() && self.is_closed(&all, request))
        {
            fits.extend(self.fit_closed(&mut all, requests)?);
            return Ok(());
        }
        let mut screened = None::<Selection>;
        for requests in requests.chunk_by(|a, b| a.target == b.target) {
            let mut merit = Vec::new();
            for request in requests {
                let Some(count) = request.screen else {
                    fits.push(self.fit(&mut all, request)?);
                    continue;
                };
                let known = request.start.as_ref().and_then(|start| start.screened.clone());
                if known.is_none() && merit.is_empty() {
                    merit = all.merit(request.target, self.control)?;
                }
                let positions = known.unwrap_or_else(|| all.top(&merit, count));
                screened.take_if(|selection| selection.storage.positions != positions);
                let selection = screened.get_or_insert_with(|| all.part(positions.clone()));
                let mut fit = self.fit(selection, request)?;
                let describes = self.task.detail == Detail::Description;
                fit.screened = describes.then(|| selection.columns.index.clone());
                fit.end.screened = Some(positions);
                fits.push(fit);
            }
        }
        Ok(())
    }

    fn fit(&self, selection: &mut Selection, request: &Request) -> Result<Fit> {
        if self.is_closed(selection, request) {
            return Ok(self.fit_closed(selection, std::slice::from_ref(request))?.remove(0));
        } else if request.is_only_closed() && selection.columns.len() > 0 {
            return Ok(Fit::default());
        }
        self.trace(selection, request).inspect(|_| self.control.finish_one())
    }

    /// Fits a path with the solver.
    fn trace(&self, selection: &mut Selection, request: &Request) -> Result<Fit> {
        let rotates = request.l1_ratio == 0.0 && selection.is_worth_rotating();
        let factored = self.has_closed_form(selection, request) && is_factored(selection, request);
        let Selection { columns, penalty, storage, spectrum, .. } = selection;
        let (mut objective, start) = storage.objective(self.set, request.target);
        let mut path =
            PathFit::new(self.set, objective.as_mut(), (columns, penalty), &start, self.control);
        let WarmStart { setup, position, model, rotation, .. } =
            request.start.clone().unwrap_or_default();
        let given = request.lambdas.given();
        let infinite = given.contains(&f64::INFINITY);
        // Gradients place the lattice and the start of an L1 path. Ridge at given values needs neither.
        let placed = !infinite && (request.l1_ratio > 0.0 || given.is_empty());
        let setup = match setup {
            Some(setup) => {
                path.adopt(setup.null.clone());
                setup
            }
            None => Arc::new(path.set_up(request.l1_ratio, placed)?),
        };
        let (scale, lattice) = (setup.scale, setup.lattice);
        let drops_ridge = !path.null.ridge.is_empty() && given.contains(&0.0);
        let stays_null = start.settled || infinite || (placed && lattice.is_none() && !drops_ridge);
        path.solver.most_columns = request.most_columns.unwrap_or(usize::MAX);
        let mut position = match model {
            Some(model) => {
                Some(path.position(&scale, given.first().map(|&lambda| (&model, lambda))))
            }
            None => position.map(Arc::unwrap_or_clone),
        };
        if rotates && !stays_null && spectrum.is_none() {
            let covers = |tests: &Vec<_>| self.tests.is_empty() || *tests == self.task.tests;
            let none = || Projection::none(self.set.count, penalty.unpenalised().len());
            *spectrum = Some(match rotation {
                Some((known, tests)) if covers(&tests) => known,
                _ => Arc::new(self.spectrum(columns, penalty, &none(), None)?),
            });
        }

        let mut fit = Fit { lattice, ..Fit::default() };
        for Stage { first, lambdas, continues, beyond } in stages(&request.lambdas, lattice) {
            let mut leg = Leg { first, ..Leg::default() };
            let models = if stays_null {
                let solutions = vec![path.null.solution.clone(); lambdas.len()];
                Some(self.finish(&mut path, solutions, request, &mut leg)?)
            } else if let Some(spectrum) = spectrum.as_ref().filter(|_| rotates) {
                self.rotated(&mut path, spectrum, (&scale, &lambdas), request, &mut leg)?
            } else if factored {
                let solutions = path.factored((&scale, &lambdas), request.tol)?;
                Some(self.finish(&mut path, solutions, request, &mut leg)?)
            } else {
                position.take_if(|_| !continues);
                let position = position.get_or_insert_with(|| path.position(&scale, None));
                path.solver.beyond = beyond.iter().map(|&lambda| scale.strength(lambda)).collect();
                let solutions = path.solve(position, (&scale, &lambdas), request.tol)?;
                Some(self.finish(&mut path, solutions, request, &mut leg)?)
            };
            leg.coefficients = models.filter(|_| self.task.detail > Detail::Scores);
            fit.legs.push(leg);
        }
        let is_wanted = self.task.is_refitted() || request.may_continue();
        let rotation = spectrum.clone().filter(|kept| is_wanted && kept.bytes() <= self.allowance);
        let keeps_scaling = request.may_continue() && self.set.bytes_of_scaling() <= self.allowance;
        fit.end = WarmStart {
            setup: Some(setup),
            scaling: self.set.dear_scaling().filter(|_| keeps_scaling),
            position: position.filter(|_| request.may_continue()).map(Arc::new),
            rotation: rotation.map(|kept| (kept, self.task.tests.clone())),
            ..WarmStart::default()
        };
        fit.separated = path.separated.iter().map(|&j| columns.index[j as usize]).collect();
        fit.separated.sort_unstable();
        fit.separated.dedup();
        Ok(fit)
    }

    /// Turns solutions into models, and notes their accuracy and their scores in `leg`.
    fn finish(
        &self,
        path: &mut PathFit,
        solutions: Vec<Solution>,
        request: &Request,
        leg: &mut Leg,
    ) -> Result<Coefficients> {
        let models = path.models(solutions, request.tol, leg)?;
        leg.scores = HeldOut::score(&self.tests, request.target, &models, None);
        Ok(models)
    }
}
