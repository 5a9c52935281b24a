"""The shapes that recur in signatures."""

from jax import Array
from jaxtyping import Bool, Float, Int

Scalar = Float[Array, ""]
Features = Float[Array, "samples features"]
Descriptions = Float[Array, "described attributes"]
Embeddings = Float[Array, "samples size"]
Prototypes = Float[Array, "classes size"]
Scores = Float[Array, "samples classes"]
Labels = Int[Array, " samples"]
SampleMask = Bool[Array, " samples"]
SeenMask = Bool[Array, " classes"]
