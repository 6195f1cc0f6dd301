"""Optional feature: mutates code, to find the faulty line of a submission and the gaps in an assignment's checks."""
