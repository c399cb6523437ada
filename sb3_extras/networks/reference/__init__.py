"""The torch backend, which calls a policy as PPO does, and so serves any policy on any device."""
