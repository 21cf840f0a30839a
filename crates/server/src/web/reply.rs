//! Answers, and their way onto the wire.

use std::io::{self, Cursor, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use fabwatch_formats::json;
use flate2::bufread::GzDecoder;
use hyper::body::{Bytes, Frame, SizeHint};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;

use crate::packed::Gzipped;

pub(super) const JSON: &str = "application/json";
const CHUNK: u64 = 1 << 16;

pub(super) struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    content: Content,
}

enum Content {
    Plain(Bytes),
    Gzipped(Gzipped),
}

impl Reply {
    fn new(content_type: &'static str, content: Content) -> Self {
        Self { status: StatusCode::OK, headers: HeaderMap::new(), content }
            .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    pub(super) fn plain(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self::new(content_type, Content::Plain(body.into()))
    }

    pub(super) fn gzipped(content_type: &'static str, body: Gzipped) -> Self {
        Self::new(content_type, Content::Gzipped(body))
    }

    pub(super) fn json(value: &serde_json::Value) -> Self {
        let mut body = Vec::new();
        let _ = json::write_value(&mut body, value);
        body.push(b'\n');
        Self::plain(JSON, body)
    }

    pub(super) fn error(status: StatusCode, message: &str) -> Self {
        Self::json(&json!({"schema": 1, "error": message})).status(status)
    }

    pub(super) fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(super) fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub(super) fn into_response(mut self, request: &HeaderMap) -> Response<Body> {
        let mut set = |name, value| self.headers.insert(name, HeaderValue::from_static(value));
        set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        set(header::CACHE_CONTROL, "no-store");
        set(header::VARY, "accept-encoding");
        let body = match self.content {
            Content::Plain(bytes) => Body::Whole(bytes),
            Content::Gzipped(gzipped) if accepts_gzip(request) => {
                set(header::CONTENT_ENCODING, "gzip");
                Body::Whole(gzipped.gzip)
            }
            Content::Gzipped(Gzipped { gzip, plain_len }) => {
                Body::Unpacking(Box::new(GzDecoder::new(Cursor::new(gzip)).take(plain_len)))
            }
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers);
        response
    }
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let lists =
        request.get_all(header::ACCEPT_ENCODING).into_iter().filter_map(|it| it.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|entry| {
        let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let weight = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}

pub(super) enum Body {
    Whole(Bytes),
    /// For a client without gzip, a chunk at a time as it reads.
    Unpacking(Box<io::Take<GzDecoder<Cursor<Bytes>>>>),
}

impl Body {
    fn remaining(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Unpacking(reader) => reader.limit(),
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let next = match (self.remaining(), self.get_mut()) {
            (0, _) => return Poll::Ready(None),
            (_, Self::Whole(bytes)) => Ok(std::mem::take(bytes)),
            (remaining, Self::Unpacking(reader)) => {
                let mut chunk = vec![0; remaining.min(CHUNK).try_into().unwrap_or(0)];
                reader.read_exact(&mut chunk).map(|()| chunk.into())
            }
        };
        Poll::Ready(Some(next.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining())
    }
}
