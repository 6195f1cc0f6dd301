learning_rate: 0.2
discount: 0.9
