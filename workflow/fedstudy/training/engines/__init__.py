"""Ways to compute a client's training. Plain torch defines the result."""
