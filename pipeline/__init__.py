"""Chunk, compose, train, segment and evaluate."""
