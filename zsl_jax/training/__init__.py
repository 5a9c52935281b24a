"""What the methods share: a step of any optax transformation, preprocessing, and the pool."""
