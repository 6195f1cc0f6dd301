"""Trains the reference model. Run it from the course's directory."""

from stable_baselines3 import PPO

settings = {"n_steps": 512, "batch_size": 256, "learning_rate": 0.005, "policy_kwargs": {"net_arch": [16]}}
model = PPO("MlpPolicy", "CartPole-v1", seed=0, **settings)
model.learn(20_000).save("reference/trained_model/model.zip")
