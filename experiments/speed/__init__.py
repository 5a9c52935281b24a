"""The speed benchmark: whole commands beside an earlier commit, and training beside PyTorch."""
