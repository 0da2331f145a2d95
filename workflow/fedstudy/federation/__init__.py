"""The round loop, its clients, the wire between them and checkpoints."""
