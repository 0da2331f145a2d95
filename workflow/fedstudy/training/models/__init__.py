"""The built-in models, a file each, so that a change to one redoes only its own runs."""
