"""The commands, one module each: each parses its flags, calls a method of `Ledger`, and prints."""
