"""The networks and the linear baselines."""
