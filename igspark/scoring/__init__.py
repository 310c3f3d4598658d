"""Options, `score`, `Scores` and `Counts`."""
