"""The output directory: results.db, the two sheets that people edit, and the files that are derived from them."""
