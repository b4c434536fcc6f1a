"""From the description of an operation to a JAX primitive, and from there to a kernel."""
