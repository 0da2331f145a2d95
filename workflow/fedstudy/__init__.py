"""Compare federated-learning aggregation strategies."""
