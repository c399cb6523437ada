"""The fast backend: tables, linear policies, MLPs and per-action rows on the CPU, in NumPy and Numba.

A network maps observations to outputs, and a head makes a distribution of those. Networks share their weights'
memory with the torch policy. The tests hold everything here equal to the torch backend.
"""
