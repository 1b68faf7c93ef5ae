"""The vocal tract as an acoustic tube: its area functions, and the resonances that they give."""
