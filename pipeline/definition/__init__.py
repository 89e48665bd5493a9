"""What a benchmark file says, its checks, and the plan of steps that follows from it."""
