"""The exceptions that statespeech raises for a model that it cannot run."""


class ModelError(ValueError):
    """A model is ill-formed, does not suit the data or the method, or one of its callables raised."""


class NumericalError(ModelError):
    """A run stopped because its numbers were no longer meaningful, as when a path blows up."""
