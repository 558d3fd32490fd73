"""What the reports of several features share."""
