"""Training runs: their settings, how they are carried out, and how they are stored."""
