"""The solvers: penalised IRLS, variable projection, refinement on all rows, and the Hölder program."""
