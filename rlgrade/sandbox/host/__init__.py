"""The trusted side of a student's process: launching it, limiting it and calling it."""
