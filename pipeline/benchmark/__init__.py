"""The SUODO benchmarks: train each network on one target, and score all on the same unseen samples and scenes."""
