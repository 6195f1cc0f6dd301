"""Records: the data that is stored or sent between processes. Nothing here does I/O or runs other code.

The manual's reference is generated from the attribute docstrings of the TOML tables and of the records in results.json.
"""
