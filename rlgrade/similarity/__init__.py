"""Similarity detection: `tokens` normalizes code, `duplicates` and `pairs` score it, and `page` reports it."""
