"""Code that runs in a student's process. Nothing that it reports is trusted."""
