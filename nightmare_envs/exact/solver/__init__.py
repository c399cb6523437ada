"""The methods behind `exact.solve`. However values are found, `bellman.Greedy` alone decides when they are right."""
