"""The formats that hold code objects, one module each."""
