//! What both servers answer with.

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

/// The answer to a request.
#[derive(Debug)]
pub struct Reply(pub(crate) Response<String>);

impl Reply {
    /// An answer in plain text.
    pub fn text(status: StatusCode, body: impl Into<String>) -> Self {
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        Self(response).with_content_type("text/plain; charset=utf-8")
    }

    /// The same answer under another media type.
    #[must_use]
    pub fn with_content_type(mut self, media_type: &'static str) -> Self {
        self.0.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        self
    }

    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.0.status()
    }
}
