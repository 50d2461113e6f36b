# Writes seeded data, and what R glmnet makes of it, for tests/engine/test_glmnet.py.
# Needs glmnet 5.0 and jsonlite. From the project's root: Rscript tests/glmnet/generate.R
# Expect warnings of small classes, and of Fisher scoring that stops short on "gamma-wide":
# ten times the iterations moves that curve by about 1e-6.

suppressMessages(library(glmnet))
stopifnot(packageVersion("glmnet") == "5.0")
glmnet.control(thresh = 1e-16, maxit = 1e8, epsnr = 1e-14, mxitnr = 200, fdev = 0, devmax = 1)
set.seed(1)

simulate <- function(n, p, lambdas) {
  latent <- matrix(rnorm(n * p), n) + 0.5 * rnorm(n)
  signal <- drop(latent[, 1:3] %*% c(1, -0.8, 0.6))
  ranks <- rank(1.5 * signal + rlogis(n)) - 1
  mu <- exp(0.5 + 0.5 * signal)
  list(
    X = round(t(t(latent) * runif(p, 1, 4) + rnorm(p, sd = 2)), 1),
    y = list(
      gaussian = round(3 + 1.5 * signal + rnorm(n), 2),
      binomial = (2 * ranks) %/% n,
      multinomial = (3 * ranks) %/% n,
      poisson = rpois(n, mu),
      gamma = round(rgamma(n, 3, 3 / mu), 2) + 0.01,
      tweedie = round(rgamma(n, 2 * rpois(n, mu), 2), 2)
    ),
    weights = round(runif(n, 0.5, 2.5), 1),
    offsets = matrix(round(rnorm(3 * n, sd = 0.3), 1), n),
    folds = sample(rep_len(1:5, n)),
    lambdas = lambdas
  )
}

data <- list(
  tall = simulate(83, 6, c(0.5, 0.2, 0.1, 0.05, 0.02, 0.008)),
  wide = simulate(42, 50, c(0.9, 0.45, 0.25, 0.15, 0.1, 0.06))
)

tweedie <- quasipoisson()
tweedie$family <- "Tweedie"
tweedie$variance <- function(mu) mu^1.5
tweedie$dev.resids <- function(y, mu, wt) 4 * wt * (sqrt(y) - sqrt(mu))^2 / sqrt(mu)
families <- list(
  gaussian = "gaussian", binomial = "binomial", multinomial = "multinomial",
  poisson = "poisson", gamma = Gamma(link = "log"), tweedie = tweedie
)

# Settings have nestnet's names. `$` would match prefixes, so they are read with `[[`.
run <- function(family, shape, weighted = FALSE, offset = FALSE, ...) {
  settings <- list(...)
  d <- data[[shape]]
  offsets <- if (family == "multinomial") d$offsets else d$offsets[, 1, drop = FALSE]
  offset_of <- function(rows) if (offset) drop(offsets[rows, ])
  tune <- function(rows) {
    do.call(cv.glmnet, Filter(Negate(is.null), list(
      x = d$X[rows, ], y = d$y[[family]][rows], family = families[[family]],
      weights = if (weighted) d$weights[rows], offset = offset_of(rows),
      foldid = as.integer(factor(d$folds[rows])), lambda = d$lambdas, type.measure = "deviance",
      alpha = settings[["l1_ratio"]], standardize = settings[["standardize"]],
      intercept = settings[["fit_intercept"]], penalty.factor = settings[["penalty_factor"]],
      lower.limits = settings[["bounds"]][[1]], upper.limits = settings[["bounds"]][[2]],
      relax = !is.null(settings[["relax"]]), gamma = settings[["relax"]]
    )))
  }
  predict_rows <- function(fit, rows) {
    drop(predict(fit, d$X[rows, ], s = "lambda.min", gamma = "gamma.min", type = "response",
                 newoffset = offset_of(rows)))
  }
  fit <- tune(seq_along(d$folds))
  outer <- lapply(1:5, function(k) tune(d$folds != k))
  chosen <- function(fit) if (is.null(fit$relaxed)) fit else fit$relaxed
  curves <- if (is.null(fit$relaxed)) list(fit) else unname(fit$relaxed$statlist)
  coefficients <- coef(fit, s = "lambda.min", gamma = "gamma.min")
  list(
    family = family, shape = shape, weighted = weighted, offset = offset, settings = settings,
    mean = lapply(curves, function(curve) unname(curve$cvm)),
    se = lapply(curves, function(curve) unname(curve$cvsd)),
    lambda_min = chosen(fit)$lambda.min, lambda_1se = fit$lambda.1se,
    relax = if (is.null(fit$relaxed)) NA else fit$relaxed$gamma.min,
    coef = unname(lapply(c(coefficients), as.numeric)),
    outer_lambdas = sapply(outer, function(fit) chosen(fit)$lambda.min),
    first_fold_predictions = unname(predict_rows(outer[[1]], d$folds == 1))
  )
}

# glmnet rescales penalty factors to sum to the number of columns; these already do.
factors <- c(0, 2, 0.5, 1, 1.5, 1)
bounds <- list(c(-1, -0.1, 0, 0, -1, -0.02), c(0.15, 1, 1, 0.02, 0, 1))

cases <- list(
  "gaussian-ridge" = run("gaussian", "tall", l1_ratio = 0),
  "gaussian-wide-ridge" = run("gaussian", "wide", l1_ratio = 0),
  "gaussian-wide-lasso" = run("gaussian", "wide", l1_ratio = 1),
  "gaussian-unstandardized" = run("gaussian", "tall", l1_ratio = 0.5, standardize = FALSE),
  "gaussian-no-intercept" = run("gaussian", "tall", l1_ratio = 0.5, fit_intercept = FALSE),
  "binomial-ridge" = run("binomial", "wide", l1_ratio = 0)
)
for (family in names(families)) {
  add <- function(name, ...) cases[[paste0(family, "-", name)]] <<- run(family, ...)
  add("lasso", "tall", l1_ratio = 1)
  add("wide", "wide", l1_ratio = 0.5)
  add("weights-offset-factors", "tall", TRUE, TRUE, l1_ratio = 0.5, penalty_factor = factors)
  add("bounds", "tall", l1_ratio = 0.5, bounds = bounds)
  add("relax", "tall", l1_ratio = 1, relax = c(0.25, 0.5, 1))
}

write_entries <- function(entries, name) {
  json <- sapply(entries, jsonlite::toJSON, auto_unbox = TRUE, digits = I(8), na = "null")
  lines <- paste0('"', names(entries), '":', json, collapse = ",\n")
  writeLines(c("{", lines, "}"), file.path("tests", "glmnet", name))
}
write_entries(data, "data.json")
write_entries(cases, "results.json")
