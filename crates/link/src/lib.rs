//! Links, VFs, addresses and routes over rtnetlink, in any namespace.
