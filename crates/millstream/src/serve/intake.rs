//! Lets a request in: its key, and its body within limits on size and time.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use subtle::ConstantTimeEq;

use super::error::{Refusal, Result};

/// A body holds a place in the queue while it arrives.
const BODY_TIME: Duration = Duration::from_secs(30);
/// A connection that closes on a client that is still sending loses its answer. So this much of a refused body is
/// read and dropped.
const DRAINED_BYTES: usize = 256 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(3);

pub struct Intake {
    pub api_key: Option<String>,
    pub max_bytes: usize,
}

impl Intake {
    pub fn check_key(&self, headers: &HeaderMap) -> Result<()> {
        let Some(key) = &self.api_key else { return Ok(()) };
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, given)) if given.trim().as_bytes().ct_eq(key.as_bytes()).into() => Ok(()),
            _ => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "invalid_api_key",
                "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
            )),
        }
    }

    pub async fn read(&self, body: Body) -> Result<Vec<u8>> {
        let (mut stream, mut bytes) = (body.into_data_stream(), Vec::new());
        let whole = tokio::time::timeout(BODY_TIME, async {
            while let Some(piece) = stream.next().await {
                let piece = piece
                    .map_err(|cause| Refusal::bad("invalid_body", format!("the body broke off: {cause}")))?;
                if bytes.len() + piece.len() > self.max_bytes {
                    return Ok(false);
                }
                bytes.extend(piece);
            }
            Ok(true)
        });
        let late = format!("the body did not arrive within {} seconds", BODY_TIME.as_secs());
        if whole.await.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", late))?? {
            return Ok(bytes);
        }
        drain(Body::from_stream(stream)).await;
        let limit = self.max_bytes;
        let message = format!(
            "the request is over the limit of {limit} bytes; shorten it, or raise --max-request-bytes"
        );
        Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
    }
}

pub async fn drain(body: Body) {
    let (mut stream, mut bytes) = (body.into_data_stream(), 0);
    let _ = tokio::time::timeout(DRAIN_TIME, async {
        while let Some(Ok(piece)) = stream.next().await
            && bytes < DRAINED_BYTES
        {
            bytes += piece.len();
        }
    })
    .await;
}
