"""What the optional features add to `grade validate` and `grade calibrate`.

Each module is named after its feature's package, and is the only one in `authoring` that imports it. Only
rlgrade/extensions.py refers to these modules, so each is deleted together with its feature.
"""
