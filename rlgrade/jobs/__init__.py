"""Running jobs: the checks of one submission, or one training run.

The `scheduler` takes jobs from tasks, and looks each up in the `cache`. It submits the rest to a `pool` on this
machine or to a `cluster`, where a `worker` process runs them.
"""
