"""The steps of a plan, one function a file. Each returns an output in the store."""
