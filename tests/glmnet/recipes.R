# Writes what R makes of data.json, for tests/engine/test_glmnet.py: glmnet's relaxed
# one-standard-error choices, its Cox ties and infinite penalty factors, and survival's curves.
# Needs glmnet 5.0, survival and jsonlite. From the project's root: Rscript tests/glmnet/recipes.R

suppressMessages({
  library(glmnet)
  library(survival)
})
stopifnot(packageVersion("glmnet") == "5.0")
glmnet.control(thresh = 1e-16, maxit = 1e8, epsnr = 1e-14, mxitnr = 200, fdev = 0, devmax = 1)
set.seed(2)

d <- jsonlite::fromJSON("tests/glmnet/data.json")$tall
X <- d$X
n <- nrow(X)

lambdas <- round(2 * 0.75^(0:15), 4)
relaxed <- lapply(1:12, function(k) {
  y <- round(d$y$gaussian + rnorm(n, sd = k / 4), 2)
  fit <- cv.glmnet(X, y, foldid = d$folds, lambda = lambdas, relax = TRUE)$relaxed
  list(y = y, lambda_1se = fit$lambda.1se, relax_1se = fit$gamma.1se, relax_min = fit$gamma.min)
})

factors <- c(0.5, Inf, 3, 0, Inf, 2)
excluded <- glmnet(X, d$y$gaussian, lambda = 0.1, penalty.factor = factors)

# Whole-number times, so that most events are tied.
time <- ceiling(3 * rexp(n, exp(0.4 * scale(d$y$gaussian))))
event <- rbinom(n, 1, 0.8)
centred <- scale(X, scale = FALSE)
default_ties <- suppressWarnings(glmnet(centred, Surv(time, event), "cox", lambda = 0.03))

times <- c(0.5, 1, 2.5, 4, 8)
curves <- list()
for (ties in c("efron", "breslow")) {
  for (weighted in c(FALSE, TRUE)) {
    for (offset in c(FALSE, TRUE)) {
      rows <- data.frame(X, time, event, w = d$weights^weighted, o = d$offsets[, 1] * offset)
      fit <- coxph(Surv(time, event) ~ X1 + X2 + X3 + X4 + X5 + X6 + offset(o), rows, weights = w,
                   ties = ties, robust = FALSE, control = coxph.control(eps = 1e-11))
      survival <- summary(survfit(fit, rows[1:4, ], se.fit = FALSE), times)$surv
      curves[[length(curves) + 1]] <- list(
        ties = ties, weighted = weighted, offset = offset, survival = unname(t(survival))
      )
    }
  }
}

jsonlite::write_json(
  list(
    lambdas = lambdas, relaxed = relaxed, excluded = as.numeric(excluded$beta),
    time = time, event = event, default_ties = as.numeric(default_ties$beta),
    times = times, curves = curves
  ),
  "tests/glmnet/recipes.json", auto_unbox = TRUE, digits = I(10)
)
