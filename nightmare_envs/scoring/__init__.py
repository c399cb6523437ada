"""Playing any policy on any env, for a score or a video."""
