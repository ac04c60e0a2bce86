//! Optional steps for rtnetlink's builders.

pub(crate) trait Builder: Sized {
    /// Calls `set` if there is a value.
    fn maybe<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T> Builder for rtnetlink::LinkMessageBuilder<T> {}
impl<T> Builder for rtnetlink::RouteMessageBuilder<T> {}
