# Stores glmnet's multi-response and grouped multinomial paths: `Rscript generate.R`, in this folder.
library(glmnet)
set.seed(1)
n <- 40
p <- 12
X <- round(matrix(rnorm(n * p), n) + rnorm(n) / 2, 2) * rep(c(1, 3, 0.5), each = n)
signal <- X[, 1:3] %*% matrix(c(1, -0.3, 0, 0, 0.4, 2, -1, 0, 1), 3)
Y <- round(signal * rep(c(1, 4, 0.5), each = n) + rnorm(3 * n) + 2, 2)
classes <- max.col(signal + rlogis(3 * n)) - 1
weights <- round(runif(n, 0.5, 2), 2)
offset <- round(matrix(rnorm(3 * n, sd = 0.3), n), 2)
# glmnet rescales the factors to a mean of 1, which these have.
factors <- c(0, 2, 0.5, 1.5, rep(1, p - 4))

fit <- function(family, alpha, full) {
  lambdas <- c(0.3, 0.1, 0.03) * if (family == "mgaussian") 4 else 1
  model <- glmnet(
    X, if (family == "mgaussian") Y else classes, family,
    weights = if (full) weights, offset = if (full) offset, alpha = alpha, lambda = lambdas,
    penalty.factor = if (full) factors else rep(1, p), type.multinomial = "grouped",
    control = list(thresh = 1e-20, maxit = 1e7)
  )
  coef <- aperm(sapply(model$beta, as.matrix, simplify = "array"), c(2, 3, 1))
  list(family = family, l1_ratio = alpha, full = full, lambdas = lambdas, coef = coef, intercept = t(model$a0))
}

settings <- expand.grid(
  family = c("mgaussian", "multinomial"), alpha = c(1, 0.4), full = c(FALSE, TRUE),
  stringsAsFactors = FALSE
)
jsonlite::write_json(
  list(
    version = as.character(packageVersion("glmnet")), X = X, Y = Y, classes = classes,
    weights = weights, offset = offset, factors = factors,
    cases = unname(Map(fit, settings$family, settings$alpha, settings$full))
  ),
  "glmnet.json",
  digits = 9, auto_unbox = TRUE
)
