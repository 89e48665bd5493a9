"""Messages to people: their `wording`, the `outbox` that sends each once, and the `receivers`."""
