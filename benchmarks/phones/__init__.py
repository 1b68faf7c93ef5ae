"""Alignment and phone recognition, scored on speakers that the networks never heard."""
