"""What has run, and all that follows from it."""
