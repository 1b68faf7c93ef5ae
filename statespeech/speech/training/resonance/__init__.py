"""Train the default speech model, on synthetic speech alone."""
