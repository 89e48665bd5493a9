"""The one training loop and all it needs. Depends on torch, numpy and pydantic alone."""
