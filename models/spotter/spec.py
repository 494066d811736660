"""What the segmenter takes and gives. Inference reads this too, so it must not import torch."""

IMAGE_STRIDE = 2
"""Image pixels along the side of one pixel of the depth features and of the output."""
COARSEST_STRIDE = 16
"""The output's height and width are multiples of this."""
DEPTH_CHANNELS = 6
"""The slope across and down, the height above a small and a large neighbourhood, the pixel's size, and validity."""

FOREGROUND = 0
"""The output channel with the log-odds that a pixel shows an object."""
BOUNDARY = 1
"""The log-odds that it is on an instance's boundary."""
PRECISION = 2
"""The logarithm of the factor on distances between the first two channels of the embedding."""
EMBEDDING = 3
"""From here on: two channels that vote for the instance's centre in the image, then six of appearance."""
OUTPUT_CHANNELS = EMBEDDING + 8

MIN_LOG_PRECISION = -1.0
MAX_LOG_PRECISION = 3.5
