//! The CNI specification: types, a plugin skeleton and a plugin runner.
