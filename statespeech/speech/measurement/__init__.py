"""From a track and a TextGrid to a table of tokens."""
