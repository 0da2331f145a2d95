"""A client's training and the testing of models. It uses torch, and never Flower."""
