"""Grading a class, from its download to its output directory. Start reading at `pipeline.grade_class`."""
