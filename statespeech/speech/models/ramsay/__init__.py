"""The default model, after Ramsay (1996): phones set targets, articulators follow them, and the tube resonates."""
