"""The torch operators, backend selection, the backends and their packed weights.

Imports run in that order. Importing `select` and the backends does not import torch.
"""
