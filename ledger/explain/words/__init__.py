"""An explanation in words: the answer, and what to do. Commands stand between backticks. Start at `points`."""
