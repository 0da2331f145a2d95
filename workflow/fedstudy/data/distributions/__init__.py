"""Ways to share a training set among clients, a file each."""
