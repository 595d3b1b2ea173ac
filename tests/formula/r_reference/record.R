# Reads record.py's request from standard input, and writes a fingerprint of each model.matrix.
#
# Two column spaces are equal if they have the same rank and the same projection of a random vector, the probe.
# The projection is recorded by its residual sum of squares and its values on new rows.
library(splines)
options(contrasts = c("contr.treatment", "contr.treatment"), warn = -1)

request <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)

make_frame <- function(columns) {
  frame <- as.data.frame(columns)
  frame$size <- factor(frame$size, request$categories$size)
  frame$grade <- ordered(frame$grade, request$categories$grade)
  frame
}
all_data <- make_frame(request$data)
new_data <- make_frame(request$new)

# Replace each summary by its value, since R would compute it again from the new rows.
freeze_summaries <- function(node, data) {
  if (!is.call(node)) return(node)
  summaries <- c("mean", "median", "sd", "var", "IQR", "min", "max", "sum", "quantile", "range")
  if (deparse(node[[1]]) %in% summaries) return(unname(eval(node, data)))
  for (i in seq_along(node)[-1]) node[[i]] <- freeze_summaries(node[[i]], data)
  node
}

# adrstats learns from the rows that are in the subset and complete before anything is learned.
select_learning_rows <- function(formula, data) {
  identity_of_first <- function(x, ...) x
  stubs <- list(cut = identity_of_first, ns = identity_of_first, bs = identity_of_first)
  environment(formula) <- list2env(stubs)
  data[rownames(model.frame(formula, data)), ]
}

# adrstats keeps a row whose missing value is only in a variable that the formula subtracts.
drop_unused_variables <- function(formula) {
  expanded <- terms(formula, data = all_data, simplify = TRUE)
  unused_count <- sum(rowSums(attr(expanded, "factors")) == 0) - 1 - length(attr(expanded, "offset"))
  if (unused_count > 0 || "." %in% all.names(formula)) formula(expanded) else formula
}

record_case <- function(case) {
  formula <- drop_unused_variables(as.formula(case$formula))
  data <- all_data
  if (!is.null(case$subset)) data <- data[which(eval(str2lang(case$subset), data)), ]
  if (case$learns) data <- select_learning_rows(formula, data)
  frame <- model.frame(freeze_summaries(formula, data), data, drop.unused.levels = TRUE)
  model_terms <- terms(frame)
  x <- model.matrix(model_terms, frame)
  rows <- as.integer(rownames(frame))
  probe <- request$probe[rows]
  decomposition <- qr(cbind(1, x))
  singular_values <- svd(scale(cbind(1, x)[, decomposition$pivot[seq_len(decomposition$rank)]], FALSE))$d
  result <- list(
    dropped_rows = I(setdiff(seq_len(nrow(all_data)), rows) - 1),
    rank = decomposition$rank,
    condition = signif(max(singular_values) / min(singular_values), 2),
    residual_sum = sum(qr.resid(decomposition, probe)^2),
    response_sum = sum(model.response(frame) * probe),
    offset_sum = sum(model.offset(frame) * probe)
  )
  if (case$has_same_columns) result$column_sums <- I(unname(drop(probe %*% x))[-1])
  if (case$predicts) result$predictions <- I(predict_probe(model_terms, frame, x, decomposition, probe))
  result
}

# NA for a row that is incomplete, and "undetermined" where aliasing leaves the value open or a level is new.
predict_probe <- function(model_terms, frame, x, decomposition, probe) {
  right_side <- delete.response(model_terms)
  levels <- .getXlevels(model_terms, frame)
  # The fitted rows come along, since poly(a, b) and relevel() fail on a few rows alone.
  data <- rbind(new_data, all_data[rownames(frame), ])
  new_frame <- model.frame(right_side, data, na.action = na.pass)
  is_complete <- complete.cases(new_frame)
  for (name in names(levels)) new_frame[[name]] <- factor(new_frame[[name]], levels[[name]], ordered = FALSE)
  new_x <- cbind(1, model.matrix(right_side, new_frame, contrasts.arg = attr(x, "contrasts")))
  coefficients <- qr.coef(decomposition, probe)
  coefficients[is.na(coefficients)] <- 0
  row_space <- qr(t(cbind(1, x)))
  lapply(seq_len(nrow(new_data)), function(i) {
    if (!is_complete[i]) return(NA)
    if (anyNA(new_x[i, ]) || max(abs(qr.resid(row_space, new_x[i, ]))) > 1e-8) return("undetermined")
    sum(new_x[i, ] * coefficients)
  })
}

results <- lapply(request$cases, function(case) {
  tryCatch(record_case(case), error = function(error) list(error = conditionMessage(error)))
})
output <- list(r_version = R.version.string, text = sort(request$text), results = results)
cat(jsonlite::toJSON(output, auto_unbox = TRUE, digits = I(9), na = "null"))
