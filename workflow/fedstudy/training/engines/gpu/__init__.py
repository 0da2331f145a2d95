"""Code that runs only on a GPU. A run on a CPU does not depend on it."""
