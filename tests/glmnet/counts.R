# Writes what R glmnet makes of binomial counts and of negative binomial counts, on the columns of
# data.json, for tests/families/test_counts.py. Needs glmnet 5.0 and jsonlite.
# From the project's root: Rscript tests/glmnet/counts.R

suppressMessages(library(glmnet))
stopifnot(packageVersion("glmnet") == "5.0")
glmnet.control(thresh = 1e-16, maxit = 1e8, epsnr = 1e-14, mxitnr = 200, fdev = 0, devmax = 1)
set.seed(2)
data <- jsonlite::fromJSON(file.path("tests", "glmnet", "data.json"))

theta <- 1.5
negative_binomial <- poisson()
negative_binomial$family <- "negative binomial"
negative_binomial$variance <- function(mu) mu + mu^2 / theta
negative_binomial$dev.resids <- function(y, mu, wt) {
  2 * wt * (y * log(pmax(1, y) / mu) - (y + theta) * log((y + theta) / (mu + theta)))
}

run <- function(family, shape, l1_ratio, weighted) {
  d <- data[[shape]]
  signal <- drop(scale(d$X[, 1:3]) %*% c(0.8, -0.6, 0.5))
  if (family == "binomial") {
    trials <- sample(12, length(signal), replace = TRUE)
    successes <- rbinom(length(signal), trials, plogis(signal))
    y <- unname(cbind(trials - successes, successes))
  } else {
    y <- rnbinom(length(signal), size = theta, mu = exp(0.7 + 0.6 * signal))
  }
  fit <- cv.glmnet(
    d$X, y, family = if (family == "binomial") family else negative_binomial,
    weights = if (weighted) d$weights, offset = if (weighted) d$offsets[, 1],
    foldid = d$folds, lambda = d$lambdas, alpha = l1_ratio, type.measure = "deviance"
  )
  list(
    family = family, shape = shape, l1_ratio = l1_ratio, weighted = weighted, theta = theta, y = y,
    mean = unname(fit$cvm), se = unname(fit$cvsd), coef = unname(t(as.matrix(coef(fit$glmnet.fit))))
  )
}

cases <- list()
for (family in c("binomial", "negative_binomial")) {
  cases <- c(cases, list(run(family, "tall", 1, FALSE), run(family, "tall", 0, TRUE)))
  cases <- c(cases, list(run(family, "wide", 0.5, TRUE)))
}
json <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(8))
writeLines(c("[", paste(json, collapse = ",\n"), "]"), file.path("tests", "glmnet", "counts.json"))
