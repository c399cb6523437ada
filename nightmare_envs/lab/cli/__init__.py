"""The `nightmare` command."""

from nightmare_envs.lab.cli.commands import main

__all__ = ["main"]
