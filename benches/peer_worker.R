# Serve R glmnet: `Rscript peer_worker.R DIRECTORY`. `peers.py` gives the protocol.
suppressPackageStartupMessages(library(glmnet))

directory <- commandArgs(trailingOnly = TRUE)[1]
read_doubles <- function(name) {
  file <- file.path(directory, name)
  readBin(file, "double", file.size(file) / 8)
}

header <- jsonlite::read_json(file.path(directory, "problem.json"), simplifyVector = TRUE)
family <- if (header$joint && header$family == "gaussian") "mgaussian" else header$family
folds <- read_doubles("folds")
y <- matrix(read_doubles("y"), length(folds))
X <- if (header$sparse) {
  sparseMatrix(
    i = read_doubles("rows"), p = read_doubles("starts"), x = read_doubles("X"),
    dims = header$shape, index1 = FALSE
  )
} else {
  matrix(read_doubles("X"), header$shape[1])
}
# glmnet would otherwise build these names anew for every fit.
colnames(X) <- paste0("V", seq_len(ncol(X)))
if (family == "cox") {
  if (ncol(y) == 2) y <- cbind(y, 0, 0)
  colnames(y) <- c("time", "status", "start", "stratum")
}

response <- function(rows) {
  if (family != "cox") {
    return(y[rows, ])
  }
  columns <- c(if (any(y[, "start"] > 0)) "start", "time", "status")
  surv <- do.call(survival::Surv, lapply(columns, function(name) y[rows, name]))
  if (any(y[, "stratum"] > 0)) stratifySurv(surv, y[rows, "stratum"]) else surv
}

fit_path <- function(train, lambdas) {
  glmnet(
    if (all(train)) X else X[train, , drop = FALSE], response(train),
    family = family, alpha = header$l1_ratio, lambda = lambdas,
    type.multinomial = if (header$joint) "grouped" else "ungrouped",
    type.gaussian = if (nrow(X) > ncol(X)) "covariance" else "naive", cox.ties = "breslow"
  )
}

# For each output of the model, its intercepts and its coefficients (columns x lambdas).
outputs <- function(fit) {
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercepts <- matrix(if (is.null(fit$a0)) 0 else fit$a0, length(betas), length(fit$lambda))
  lapply(seq_along(betas), function(k) list(intercept = intercepts[k, ], beta = betas[[k]]))
}

linear_predictors <- function(fit, rows) {
  x <- X[rows, , drop = FALSE]
  lapply(outputs(fit), function(o) as.matrix(x %*% o$beta) + rep(o$intercept, each = nrow(x)))
}

cox_deviance <- function(fit, rows) {
  # Each stratum's times come after the last one's, and all run backwards.
  shift <- y[rows, "stratum"] * (max(y[, "time"]) + 1)
  stop <- -(y[rows, "time"] + shift)
  start <- -(y[rows, "start"] + shift)
  by_stop <- order(stop)
  by_start <- order(start)
  joined <- findInterval(stop, stop[by_stop])
  left <- findInterval(stop, start[by_start])
  apply(linear_predictors(fit, rows)[[1]], 2, function(eta) {
    risk <- exp(eta - max(eta))
    at_risk <- cumsum(risk[by_stop])[joined] - c(0, cumsum(risk[by_start]))[left + 1]
    2 * sum(y[rows, "status"] * log(pmax(at_risk / risk, 1)))
  })
}

# The fold's summed loss at each lambda, on the scale of nestnet's default scoring.
held_out_loss <- function(fit, train, test) {
  if (family == "cox") {
    return(cox_deviance(fit, train | test) - cox_deviance(fit, train))
  }
  etas <- linear_predictors(fit, test)
  eta <- etas[[1]]
  observed <- y[test, ]
  colSums(switch(family,
    gaussian = (observed - eta)^2,
    mgaussian = Reduce(`+`, Map(function(eta, k) (observed[, k] - eta)^2, etas, seq_along(etas))) /
      length(etas),
    binomial = log1p(exp(eta)) - observed * eta,
    poisson = 2 * (observed * (log(pmax(observed, 1)) - eta) - observed + exp(eta)),
    multinomial = log(Reduce(`+`, lapply(etas, exp))) -
      Reduce(`+`, Map(function(eta, k) eta * (observed == k - 1), etas, seq_along(etas)))
  ))
}

answer <- function(request) {
  losses <- grids <- list()
  start <- Sys.time()
  for (task in request$tasks) {
    without <- unlist(task$without)
    train <- !(folds %in% without)
    fit <- fit_path(train, unlist(task$lambdas))
    loss <- if (length(without)) held_out_loss(fit, train, folds == without[1]) else numeric()
    losses[[length(losses) + 1]] <- I(unname(loss))
    grids[[length(grids) + 1]] <- I(fit$lambda)
  }
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  if (request$save) {
    blocks <- lapply(outputs(fit), function(o) rbind(o$intercept, as.matrix(o$beta)))
    writeBin(as.vector(do.call(rbind, blocks)), file.path(directory, "path"))
  }
  list(seconds = seconds, losses = losses, grids = grids)
}

reply <- function(message) {
  cat(jsonlite::toJSON(message, auto_unbox = TRUE, digits = NA), "\n")
  flush(stdout())
}

reply(list(version = as.character(packageVersion("glmnet"))))
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) reply(answer(jsonlite::parse_json(line)))
