//! What must hold for any input to the private parsers. See `fuzz/README.md`.
