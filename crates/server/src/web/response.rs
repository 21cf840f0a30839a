//! What a route answers with, and how a gzipped body reaches clients with and without gzip.

use std::io::{self, Cursor, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::Extension;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use fabwatch_formats::json;
use flate2::bufread::GzDecoder;
use hyper::body::{Frame, SizeHint};
use serde_json::json;

use super::connection::Activity;
use crate::gzipped::Gzipped;

pub(super) const JSON: &str = "application/json";
const CHUNK_BYTES: u64 = 1 << 16;

pub(super) type Answer = Result<Response, ApiError>;

/// A refusal, in the one form that every route gives.
pub(super) struct ApiError(StatusCode, String);

pub(super) fn refusal(status: StatusCode, message: &str) -> ApiError {
    ApiError(status, message.to_owned())
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, small_json(&json!({"schema": 1, "error": self.1}))).into_response()
    }
}

pub(super) fn small_json(value: &serde_json::Value) -> Response {
    let mut body = Vec::new();
    let _ = json::write_value(&mut body, value);
    body.push(b'\n');
    ([(header::CONTENT_TYPE, JSON)], body).into_response()
}

/// [`attach_body`] turns the extension into the body that suits the client.
pub(super) fn gzipped(content_type: &'static str, body: Gzipped) -> Response {
    ([(header::CONTENT_TYPE, content_type)], Extension(body)).into_response()
}

pub(super) fn attach_body(response: &mut Response, takes_gzip: bool, activity: Activity) {
    let Some(Gzipped { gzip, plain_len }) = response.extensions_mut().remove() else { return };
    let headers = response.headers_mut();
    headers.remove(header::CONTENT_LENGTH);
    let body = if takes_gzip {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        Chunks { remaining: gzip.len() as u64, source: Source::Gzip(gzip), activity }
    } else {
        let source = Source::Unpacking(GzDecoder::new(Cursor::new(gzip)).into());
        Chunks { remaining: plain_len, source, activity }
    };
    *response.body_mut() = Body::new(body);
}

pub(super) fn takes_gzip(request: &HeaderMap) -> bool {
    let lists =
        request.get_all(header::ACCEPT_ENCODING).into_iter().filter_map(|it| it.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|entry| {
        let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let weight = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}

/// A body that is handed over as the client reads it, which shows that the client is not idle.
struct Chunks {
    source: Source,
    remaining: u64,
    activity: Activity,
}

enum Source {
    /// Shared by all clients, and never copied.
    Gzip(Bytes),
    Unpacking(Box<GzDecoder<Cursor<Bytes>>>),
}

impl HttpBody for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Ok(length @ 1..) = usize::try_from(self.remaining.min(CHUNK_BYTES)) else {
            return Poll::Ready(None);
        };
        self.remaining -= length as u64;
        self.activity.note_output(self.remaining > 0);
        let next = match &mut self.source {
            Source::Gzip(bytes) => Ok(bytes.split_to(length)),
            Source::Unpacking(reader) => {
                let mut chunk = vec![0; length];
                reader.read_exact(&mut chunk).map(|()| chunk.into())
            }
        };
        Poll::Ready(Some(next.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}
