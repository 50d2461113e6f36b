# Writes results.json: simulated data, and what R's survival and glmnet make of it.
# Run `Rscript tests/survival/generate.R` from the repository's root.
suppressPackageStartupMessages({
  library(survival)
  library(glmnet)
})
set.seed(1)

n <- 160
X <- matrix(round(rnorm(n * 5), 3), n)
stratum <- sample(c("north", "south", "west"), n, replace = TRUE)
rate <- exp(X[, 1] - 0.7 * X[, 2]) * c(north = 1, south = 3, west = 0.4)[stratum]
# Tenths, so that events tie with each other, with censorings and with starts.
start <- sample(0:15, n, replace = TRUE) * rbinom(n, 1, 0.7)
stop <- (start + pmin(ceiling(10 * rexp(n, rate)), 40)) / 10
start <- start / 10
event <- rbinom(n, 1, 0.75)
weight <- round(runif(n, 0.5, 2), 2)
shift <- round(rnorm(n, 0, 0.3), 2)
times <- c(0.05, 0.3, 1, 1.55, 2)
lambdas <- c(0.15, 0.05, 0.01)
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)

one_case <- function(ties, late, stratified, weighted) {
  y <- if (late) Surv(start, stop, event) else Surv(stop, event)
  data <- data.frame(X, s = if (stratified) stratum else "all", o = shift * weighted)
  w <- if (weighted) weight else rep(1, n)
  terms <- c(paste0("X", 1:5), "offset(o)", if (stratified) "strata(s)")
  fit <- coxph(
    reformulate(terms, "y"), data,
    weights = w, ties = ties, robust = FALSE, control = tight, model = TRUE
  )
  curve <- function(row) {
    summary(survfit(fit, newdata = data[row, ], se.fit = FALSE), times = times, extend = TRUE)$surv
  }
  eta <- drop(X %*% coef(fit)) + data$o
  penalised <- glmnet(
    X, if (stratified) stratifySurv(y, stratum) else y,
    family = "cox", weights = w, offset = data$o, alpha = 0.7, lambda = lambdas,
    cox.ties = ties, control = list(thresh = 1e-16, maxit = 1e7)
  )
  list(
    ties = ties, late = late, stratified = stratified, weighted = weighted,
    coef = unname(coef(fit)), survival = t(sapply(1:6, curve)),
    concordance = concordance(y ~ eta + strata(s), data, weights = w, reverse = TRUE)$concordance,
    glmnet = t(unname(as.matrix(penalised$beta)))
  )
}
both <- c(FALSE, TRUE)
grid <- expand.grid(
  ties = c("efron", "breslow"), late = both, stratified = both, weighted = both,
  stringsAsFactors = FALSE
)

# Sets of four, each with one case.
set <- rep(seq_len(n / 4), each = 4)
case <- as.numeric(ave(X[, 1] - X[, 3] - log(rexp(n)), set, FUN = function(u) u == max(u)))
matched <- clogit(case ~ X + strata(set), control = tight)

# Uno's concordance of the first column, on times with ties.
uno <- concordance(Surv(stop, event) ~ X[, 1], timewt = "n/G2", ymax = 2, reverse = TRUE)

jsonlite::write_json(
  list(
    versions = lapply(c(survival = "survival", glmnet = "glmnet"), packageDescription, fields = "Version"),
    X = X, start = start, stop = stop, event = event, stratum = stratum, weight = weight,
    offset = shift, times = times, lambdas = lambdas,
    cases = do.call(Map, c(list(one_case), grid, USE.NAMES = FALSE)),
    set = set, case = case, clogit = unname(coef(matched)), uno = uno$concordance
  ),
  "tests/survival/results.json",
  auto_unbox = TRUE, digits = 12
)
