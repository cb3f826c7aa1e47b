"""Tables of stops, vehicles, costs or edges, independent of the file format.

A `Grid` is split into a `Table` (header, rows), `inference` derives its `TableSchema`, and
`parsing` builds the instance from both.
"""
