import pytest


@pytest.mark.train
def test_training(practice_run):
    """Trains on a practice seed, under the same referee as the instructor's run."""
    practice_run()
