//! A request's body, in a form that can be sent again.

use bytes::Bytes;
use flashwire_protocol::Encoded;
use flashwire_transport::RequestBody;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{HeaderMap, Method, Request};

use super::clock::Clock;

pub(crate) enum Payload {
    None,
    Json(Encoded),
    Form { content_type: HeaderValue, chunks: Vec<Bytes> },
}

impl Payload {
    pub(super) fn length(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Json(json) => json.length(),
            Self::Form { chunks, .. } => chunks.iter().map(|chunk| chunk.len() as u64).sum(),
        }
    }

    /// A request that lacks only its URI, and whose upload keeps `clock` from running out.
    pub(super) fn request(
        &self,
        mut headers: HeaderMap,
        clock: &mut Clock,
    ) -> Request<RequestBody> {
        let (method, body) = match self {
            Self::None => (Method::GET, RequestBody::empty()),
            Self::Json(json) => {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                (Method::POST, body(self.length(), json.chunks(), clock))
            }
            Self::Form { content_type, chunks } => {
                headers.insert(CONTENT_TYPE, content_type.clone());
                (Method::POST, body(self.length(), chunks.clone().into_iter(), clock))
            }
        };
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.headers_mut() = headers;
        request
    }
}

fn body(
    length: u64,
    mut chunks: impl Iterator<Item = Bytes> + Send + Sync + 'static,
    clock: &mut Clock,
) -> RequestBody {
    let first = chunks.next().unwrap_or_default();
    if first.len() as u64 == length {
        return first.into();
    }
    let upload = clock.watch_upload();
    let chunks = [first].into_iter().chain(chunks).inspect(move |_| upload.advanced());
    RequestBody::from_chunks(length, chunks)
}
