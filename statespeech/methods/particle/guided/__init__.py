"""The default proposal for precise samples. A bootstrap filter uses none of it."""
