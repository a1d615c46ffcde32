"""Who looks at the percepts. No judge may ever be part of a loss."""
