"""What jobs do around the training itself. Nothing here is part of a run's key."""
