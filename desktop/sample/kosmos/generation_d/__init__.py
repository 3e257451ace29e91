"""The text layouts and read tools of generation D, where they differ from the older generations."""
