"""From what users ask for, by flag, file or argument, to the settings of each run."""
