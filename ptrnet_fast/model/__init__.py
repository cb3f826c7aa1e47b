"""The network, its input features and its file format. This package imports no backend."""
