"""The referee, which owns the environments of a training run and counts steps and rewards itself."""
