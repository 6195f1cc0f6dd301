"""Sampling a run inside the student's process, without changing its code, its arithmetic or its random numbers."""
