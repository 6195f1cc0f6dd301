def regret(ledger):
    """Mean regret of a game."""
    best = 160  # What the best arm earns in 200 pulls, on average.
    return best - sum(ledger.returns) / len(ledger.returns)
