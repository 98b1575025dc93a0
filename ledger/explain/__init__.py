"""Why requests are refused, who holds a quota, and what happened to an object. Start at `questions.explanations`."""
