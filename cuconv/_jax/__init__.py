"""cuconv under the transforms of JAX."""
