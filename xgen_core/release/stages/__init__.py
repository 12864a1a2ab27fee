"""One module per stage. Each is a plain function of the spec and the run, and can be retried on any worker."""
