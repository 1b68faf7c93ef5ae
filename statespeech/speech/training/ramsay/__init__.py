"""Train the default model: its ear on transcribed speech, and its tract on the tube."""
