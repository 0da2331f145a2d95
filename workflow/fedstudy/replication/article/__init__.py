"""The replication article: what its templates say, worked out from the results."""
