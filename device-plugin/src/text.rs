//! Cutting text down to size.

/// Fits an ASCII name into `limit` bytes. A long one ends in its FNV-1a hash, and so stays unique.
pub(crate) fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.into();
    }
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}{hash:08x}", &name[..limit.saturating_sub(8)])
}

/// As much of a user's text as an error should quote.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(80).collect()
}
