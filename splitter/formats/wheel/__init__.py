"""Python wheels. docs/wheels.md says what they become."""
