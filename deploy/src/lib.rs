//! Installs, inspects and removes Ferrule on a node.
