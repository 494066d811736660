"""Drivers for the real cameras, turntable and light."""
