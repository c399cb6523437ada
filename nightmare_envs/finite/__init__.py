"""Finite MDPs: the data, the one env that runs any of them, and each world."""
