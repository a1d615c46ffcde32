"""From settings to a finished run: the loop, the objective and the optimisers."""
