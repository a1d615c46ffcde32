"""Generated camera pictures of print: what a sign says, its lettering, its place in the frame and its light."""
