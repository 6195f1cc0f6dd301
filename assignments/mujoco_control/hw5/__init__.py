"""PPO, model-based PPO and SAC. The handout says which modules are yours to write."""
