"""Your own settings for PPO."""


def hyperparameters(steps: int) -> dict:
    """Problem 1G (extra). Return the settings to change from full PPO's, for a budget of `steps`.

    That is 8,000 on InvertedPendulum in the graded run, and 3 million on HalfCheetah in the full experiment.
    The keys may be any of: rollouts, gradient_steps, learning_rate, discount, gae_lambda, clip, entropy_coefficient,
    hidden, initial_std. `hw5/ppo.py` describes them. For example: {"clip": 0.1, "hidden": (32, 32)}.
    """
    return {
        "rollouts": 4,
        "gradient_steps": 15,
        "learning_rate": 5e-3,
        "discount": 0.9,
        "gae_lambda": 0.7,
        "clip": 0.3,
        "initial_std": 0.4,
    }
