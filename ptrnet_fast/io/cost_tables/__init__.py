"""Tables of costs between stops, as a matrix or an edge list. They have no `TableSchema`."""
