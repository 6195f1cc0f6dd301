"""Optional feature: verifies that a training score comes from learning in the run."""
