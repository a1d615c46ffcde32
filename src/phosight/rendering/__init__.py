"""Drawing and resizing pictures: sums of Gaussians, blurs and changes of size."""
