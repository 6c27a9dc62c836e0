"""What every layer speaks: errors, progress, images, grids, crops and contours."""
