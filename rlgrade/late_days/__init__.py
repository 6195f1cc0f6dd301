"""Optional feature: free late days, shared between the assignments of a course."""
