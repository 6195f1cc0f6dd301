"""Optional feature: explains why a training item lost points. It never changes a score.

`telemetry` samples a run inside the student's process. `context` puts those samples beside the reference's, `rules`
lists the rules that read them, and `findings` applies the rules. `probe_env` has tasks for runs that no rule explains.
"""
