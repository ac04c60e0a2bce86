//! JSON as Go reads it and as people write it.
