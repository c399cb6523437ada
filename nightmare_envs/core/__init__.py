"""What every world is built on: the base env, restarts, random streams, validation, scenes and compilation."""
