"""JAX and optax, which are an optional extra, and slow to import."""

try:
    import jax
    import optax
except ImportError as error:
    raise ImportError('Training needs JAX and optax: pip install "statespeech[train]"') from error

__all__ = ["jax", "optax"]
