"""State in, frame out. The only place that imports pygame; frames need no display, and no mixer is started."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
