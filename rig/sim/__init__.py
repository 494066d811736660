"""Simulated twins of the cameras, the turntable and the light, and the world they share."""
