"""`join`: from split packages back to the original tree."""
