"""Clouds, frames, cameras, item codes, file formats and the dataset on disk."""
