"""Host ELF files: finding their containers and wrappers, and hollowing them."""
