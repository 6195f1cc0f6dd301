"""Your own settings for PPO."""


def hyperparameters(steps: int) -> dict:
    """Problem 1G (extra). Return the settings to change from full PPO's, for a budget of `steps`.

    That is 8,000 on InvertedPendulum in the graded run, and 3 million on HalfCheetah in the full experiment.
    The keys may be any of: rollouts, gradient_steps, learning_rate, discount, gae_lambda, clip, entropy_coefficient,
    hidden, initial_std. `hw5/ppo.py` describes them. For example: {"clip": 0.1, "hidden": (32, 32)}.
    """
    # BEGIN SOLUTION: Problem 1G, tuned hyperparameters
    # A push shows its effect within a few steps, so a short horizon takes most of the noise out of the advantages.
    horizon = {"discount": 0.85, "gae_lambda": 0.95}
    if steps > 100_000:
        return {**horizon, "discount": 0.95}
    # With few steps to spend, learn much more from each batch.
    return {**horizon, "rollouts": 8, "gradient_steps": 20, "learning_rate": 3e-3, "clip": 0.4, "initial_std": 0.3}
    # END SOLUTION
