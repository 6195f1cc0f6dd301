learning_rate: 0.0
discount: 0.5  # Below 1.
