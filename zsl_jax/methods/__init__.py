"""The methods, one to a file, and their registry."""

from zsl_jax.methods.registry import is_registered, make_method, method_class, register, registered

__all__ = ["is_registered", "make_method", "method_class", "register", "registered"]
