"""What every run shares: the loop over chunks of samples, the record of results, and faults."""
