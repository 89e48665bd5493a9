"""From users' files to a split: reading, filtering, cutting and auditing."""
