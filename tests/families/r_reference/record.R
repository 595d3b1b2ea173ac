# Run by record.py, with the paths of two CSV files and of the output.
suppressPackageStartupMessages({library(survival); library(mgcv); library(lme4)})
paths <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(paths[1], stringsAsFactors = TRUE)
many_levels <- read.csv(paths[2])

describe_cox <- function(fit) {
  curves <- summary(survfit(fit, newdata = rows[1:3, ], conf.type = "log-log"), times = c(2, 5, 15))
  list(
    coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = fit$loglik[2],
    martingale = unname(residuals(fit)[1:5]), deviance = unname(residuals(fit, "deviance")[1:5]),
    concordance = unname(concordance(fit)$concordance),
    zph = unname(cox.zph(fit)$table),
    survival = c(curves$surv), survival_se = c(curves$std.err), lower = c(curves$lower), upper = c(curves$upper)
  )
}

describe_gam <- function(fit, ...) {
  list(coef = unname(coef(fit)), loglik = c(logLik(fit)), fitted = unname(head(as.matrix(fitted(fit)), 5)), ...)
}

describe_mixed <- function(fit, ...) {
  effects <- as.data.frame(ranef(fit))
  effects <- effects[effects$grpvar %in% c("site", "student"), ][1:5, ]
  list(
    coef = unname(fixef(fit))[-1], se = unname(sqrt(diag(as.matrix(vcov(fit)))))[-1],
    sd = lapply(VarCorr(fit), function(each) sqrt(each[1])), sigma = sigma(fit),
    effects = effects$condval, fitted = unname(fitted(fit)[1:5]), ...
  )
}

tweedie <- gam(amount ~ a + b + level, tw(), rows, method = "REML")
student_t <- gam(heavy ~ a + b + level, scat(min.df = 1), rows, method = "REML")
negative_binomial <- glmer.nb(overdispersed_site ~ a + b + level + (1 | site), rows)
frailty_fit <- coxph(
  Surv(time_site, event) ~ a + b + level + frailty(site, "gaussian", method = "reml", sparse = FALSE), rows
)
packages <- c("base", "survival", "mgcv", "lme4")

reference <- list(
  versions = sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE),
  cox = lapply(list(
    plain = coxph(Surv(time, event) ~ a + b + level, rows),
    strata = coxph(Surv(time, event) ~ a + b + level + strata(ward), rows),
    start_stop = coxph(Surv(entry, time, event) ~ a + b + level, rows),
    offset = coxph(Surv(time, event) ~ a + b + level + offset(shift), rows),
    weights = coxph(Surv(time, event) ~ a + b + level, rows, weights = weight / mean(weight)),
    groups = coxph(Surv(time, event) ~ a + b + level, rows, cluster = site)
  ), describe_cox),
  frailty = list(coef = unname(coef(frailty_fit))[1:4], sd = sqrt(frailty_fit$history[[1]]$theta)),
  tweedie = describe_gam(tweedie, power = tweedie$family$getTheta(TRUE), dispersion = tweedie$reml.scale),
  student_t = describe_gam(student_t, shape = student_t$family$getTheta(TRUE)),
  location_scale = describe_gam(gam(list(spread ~ a + b + level, ~ a + b + level), gaulss(b = 0), rows)),
  mixed = list(
    one_factor = describe_mixed(lmer(y_site ~ a + b + level + (1 | site), rows)),
    weights = describe_mixed(lmer(y_site ~ a + b + level + offset(shift) + (1 | site), rows, weights = weight)),
    nested = describe_mixed(lmer(y_nested ~ a + b + level + (1 | site / ward), rows)),
    crossed = describe_mixed(lmer(y_crossed ~ a + b + level + (1 | site) + (1 | rater), rows)),
    binary = describe_mixed(glmer(binary_site ~ a + b + level + (1 | site), rows, binomial)),
    trials = describe_mixed(glmer(cbind(successes, trials - successes) ~ a + b + level + (1 | site), rows, binomial)),
    poisson = describe_mixed(glmer(count_site ~ a + b + level + (1 | site), rows, poisson)),
    poisson_crossed = describe_mixed(glmer(count_crossed ~ a + b + level + (1 | site) + (1 | rater), rows, poisson)),
    binary_crossed = describe_mixed(glmer(binary_crossed ~ a + b + level + (1 | site) + (1 | rater), rows, binomial)),
    negative_binomial = describe_mixed(negative_binomial, alpha = 1 / getME(negative_binomial, "glmer.nb.theta")),
    many_levels = describe_mixed(lmer(y ~ a + (1 | student) + (1 | teacher), many_levels))
  )
)
jsonlite::write_json(reference, paths[3], auto_unbox = TRUE, digits = I(7), pretty = FALSE)
