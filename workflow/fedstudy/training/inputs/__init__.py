"""How stored examples become a model's input, a file for each kind."""
