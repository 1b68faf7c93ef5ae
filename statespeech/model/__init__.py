"""What a user defines, and its reduction to the two things that methods see: a transition and an observation."""
