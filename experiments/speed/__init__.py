"""The speed benchmark: our training step beside the same step in PyTorch."""
