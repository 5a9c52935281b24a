"""The figures of docs/results/default.md."""
