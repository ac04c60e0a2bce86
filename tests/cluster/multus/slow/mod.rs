//! What needs a second node.

mod installers;
