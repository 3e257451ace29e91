"""Export of activity to the firm: a shared report directory and the system log."""
