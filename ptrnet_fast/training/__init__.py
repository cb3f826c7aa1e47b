"""Training by imitation and by REINFORCE, and its data."""
