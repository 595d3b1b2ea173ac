"""Rows as arrays: their standard units, canonical order, folds and batches."""
