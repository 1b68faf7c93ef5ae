"""The ways to take a block of states through sub-steps. Each is compiled only when a run needs it."""
