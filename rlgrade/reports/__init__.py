"""HTML pages and CSV files that present scores to students and instructors."""
