"""The articulators: what they are, the tube that they make, and where each phone sends them."""
