"""What `fit` returns: the estimate's arrays under the user's names and in the user's units."""
