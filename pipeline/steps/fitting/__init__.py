"""What surrounds a model's training: checkpoints, costs, and the choice of epoch and trial."""
