"""Scan over steps, vmap over runs, sharding over devices. The engine knows no method."""
