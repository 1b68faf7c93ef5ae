"""From the equations to what the methods use: a transition between sample times, and an observation at each."""
