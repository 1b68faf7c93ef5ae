"""Every method and verb against exact answers on random models, in units of its own stated error."""
