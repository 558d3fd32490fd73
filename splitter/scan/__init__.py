"""What each file is, and what GPU code it holds. `classify` decides that once, for every command."""
