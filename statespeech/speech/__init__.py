"""Vocal tract shapes and formants from recorded speech, built on the public core alone."""
