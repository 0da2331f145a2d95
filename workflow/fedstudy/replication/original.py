"""The numbers that arXiv:2605.11010 states about its design."""

CLIENTS = 10
ROUNDS = 25
SCALE_CLIENTS = 20
SCALE_ROUNDS = 50
ALPHA = 0.5  # of the Dirichlet distribution
SEEDS = 3
OPTIMIZER = "adam"
