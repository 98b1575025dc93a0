"""The commands, one module each: a thin layer over the library."""
