"""Nested cross-validation as a plain, slow scikit-learn loop."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge, TweedieRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight
from threadpoolctl import ThreadpoolController

from .comparisons import assert_close
from .likelihoods import POWERS, deviance
from .optimality import moments
from .problems import CLASSIFIERS, LAMBDAS, fold_labels, pairs_of


def pooled(fold_scores, fold_weights):
    """The mean and the standard error over folds."""
    mean, variance = moments(np.asarray(fold_scores), fold_weights)
    return mean, np.sqrt(variance / (len(fold_weights) - 1))


@dataclass
class PlainLoop:
    """Fits `steps`, a scaler and one scikit-learn model for each training set and penalty."""

    steps: object = None
    lambdas: tuple = LAMBDAS
    l1_ratio: float = 1.0
    convention: str = "glmnet"
    standardize: bool = True
    fit_intercept: bool = True
    class_weight: object = None

    # scikit-learn's thread pools spend far longer waiting than working on problems this small.
    @ThreadpoolController().wrap(limits=1)
    def predict(self, train, test):
        """Predictions for the test rows, one array for each λ."""
        X, X_test, w = train.X, test.X, self._weighted(train, train).weights
        if self.steps is not None:
            steps = clone(self.steps)
            X, X_test = steps.fit_transform(X, train.y), steps.transform(X_test)
        scaler = StandardScaler(with_mean=self.fit_intercept, with_std=self.standardize)
        X, X_test = scaler.fit_transform(X, sample_weight=w), scaler.transform(X_test)
        if self.convention == "textbook" and self.standardize:
            X, X_test = (part * np.sqrt(1 - 1 / w.sum()) for part in (X, X_test))
        models = [self._model(train, w, penalty).fit(X, train.y, w) for penalty in self.lambdas]
        method = "predict_proba" if train.family in CLASSIFIERS else "predict"
        return [getattr(model, method)(X_test) for model in models]

    def curve(self, problem, labels):
        """Each fold's mean loss at each λ, then their mean and standard error."""
        scores, totals = [], []
        for train_rows, test_rows in pairs_of(labels):
            train = problem.rows(train_rows)
            test = self._weighted(train, problem.rows(test_rows))
            scores.append([mean_loss(test, each) for each in self.predict(train, test)])
            totals.append(test.weights.sum())
        return np.array(scores), *pooled(scores, totals)

    def assert_matches(self, problem, **settings):
        """`nested_cv`, given these further settings, has this loop's curves and predictions."""
        labels = fold_labels(problem)
        shared = {name: value for name, value in vars(self).items() if name != "steps"}
        shared = {name: value for name, value in shared.items() if value is not None}
        result = problem.assess(shared | {"tol": 1e-9} | settings, cv=labels)
        assert np.any(result.model.coef_)
        expected = np.full(result.predictions.shape, np.nan)
        for fold, (train_rows, test_rows) in zip(result.folds, pairs_of(labels), strict=True):
            train, test = problem.rows(train_rows), problem.rows(test_rows)
            best = self._assert_same_tuning(fold.model, train, labels[train_rows])
            expected[test_rows] = self.predict(train, test)[best]
        assert_close(result.predictions, expected, 1e-5)
        assert_close(result.score, mean_loss(problem, expected), 1e-5)
        best = self._assert_same_tuning(result.model, problem, labels)
        assert_close(problem.predictions(result.model), self.predict(problem, problem)[best], 1e-5)

    def _assert_same_tuning(self, model, problem, labels):
        fold_scores, mean, se = self.curve(problem, labels)
        assert_close(model.curve_.fold_scores, fold_scores, 1e-5)
        assert_close(model.curve_.mean, mean, 1e-5)
        assert_close(model.curve_.se, se, 1e-4)
        assert model.lambda_ == self.lambdas[mean.argmin()]
        return mean.argmin()

    def _weighted(self, train, rows):
        """The rows, weighted by the class weights of a training set."""
        if self.class_weight is None:
            return rows
        totals = np.bincount(train.y, train.weights)
        by_class = (
            totals.mean() / totals
            if self.class_weight == "balanced"
            else compute_class_weight(self.class_weight, classes=np.unique(train.y), y=train.y)
        )
        return rows.but(sample_weight=rows.weights * by_class[rows.y])

    def _model(self, train, w, penalty):
        l1, l2 = penalty * self.l1_ratio, penalty * (1 - self.l1_ratio)
        if self.convention == "textbook":
            l1, l2 = l1 / (2 * w.sum()), l2 / w.sum()
        elif self.convention == "glmnet" and train.family == "gaussian":
            mean, variance = moments(train.y, w)
            l2 /= np.sqrt(variance if self.fit_intercept else variance + mean**2)
        shared = {"fit_intercept": self.fit_intercept, "tol": 1e-10, "max_iter": 100_000}
        if train.family in CLASSIFIERS:
            solver = "saga" if l1 else "newton-cholesky"
            C, mixing = 1 / ((l1 + l2) * w.sum()), l1 / (l1 + l2)
            model = LogisticRegression(C=C, solver=solver, random_state=0, **shared)
            # Before scikit-learn 1.8, l1_ratio also needs its penalty named.
            named = {"penalty": "elasticnet"} if getattr(model, "penalty", None) == "l2" else {}
            return model.set_params(l1_ratio=mixing, **named) if l1 else model
        if train.family in POWERS:
            assert l1 == 0, "scikit-learn has only ridge for these families"
            power = POWERS[train.family]
            return TweedieRegressor(
                power=power, link="log", alpha=l2, solver="newton-cholesky", **shared
            )
        if l1 == 0:
            return Ridge(alpha=l2 * w.sum(), fit_intercept=self.fit_intercept)
        return ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), **shared)


def mean_loss(problem, predictions):
    """The family's default score: MSE, log loss or deviance."""
    if problem.family in CLASSIFIERS:
        chosen = predictions[np.arange(len(problem)), problem.y]
        return np.average(-np.log(chosen), weights=problem.weights)
    eta = np.log(predictions) if problem.family in POWERS else predictions
    return deviance(problem, eta) / problem.weights.sum()
