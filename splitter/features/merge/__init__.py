"""`merge`: from builds for different GPUs to one set of packages, or to one more family of a published split."""
