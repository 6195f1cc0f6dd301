"""Creating, building, validating, calibrating and releasing assignments."""
