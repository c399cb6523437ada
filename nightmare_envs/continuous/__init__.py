"""The worlds whose states are real numbers."""
