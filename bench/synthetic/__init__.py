"""Full-size checkpoints of random weights, which have a real one's speed and say nothing."""
