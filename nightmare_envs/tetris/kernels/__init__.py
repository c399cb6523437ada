"""The compiled part of Tetris."""
