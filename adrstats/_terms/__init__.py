"""The terms of the linear predictor: the link of the index in its bases, and random intercepts."""
