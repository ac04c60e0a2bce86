//! host-local address management, on upstream's store.
