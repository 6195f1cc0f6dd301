"""The default number of workers."""

import os

from rlgrade.jobs.machine import get_default_pool_size


def test_get_default_pool_size_ignores_empty_cgroup_file(monkeypatch, tmp_path):
    monkeypatch.setattr("pathlib.Path.read_text", lambda path: "")
    assert get_default_pool_size(1, tmp_path) == len(os.sched_getaffinity(0))
