"""The top floor: command line, presets, runs, experiments and reports. It alone imports both packages."""
