"""The backends that run a policy's actor and critic."""
