"""What goes into a paper: its table, the settings, plots of sweeps, and an artefact that reruns."""
