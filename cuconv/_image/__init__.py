"""Image filters, template matching, and convolution with missing data."""
