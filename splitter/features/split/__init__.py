"""`split`: from inputs to a common package and one package per GPU family."""
