"""Trained models of any SB3 algorithm: their files, and playing them."""
