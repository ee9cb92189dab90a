"""`params.yaml`, the windows in it, and what one run asks beyond it."""
