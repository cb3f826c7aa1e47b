"""Near-optimal tours: instances, first tours, and the call into the native search."""
