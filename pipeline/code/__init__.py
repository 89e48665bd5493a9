"""Finds, loads and digests source code: ours, plug-ins' and users' own."""
