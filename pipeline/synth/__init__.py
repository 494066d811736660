"""Synthetic RGB-D scenes: cut-outs of views pasted together, with domain randomisation and sensor noise."""
