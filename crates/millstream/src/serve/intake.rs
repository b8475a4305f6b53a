//! Lets a request in: its key, and its body within limits on size and time.

use std::net::IpAddr;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use futures_util::StreamExt;
use subtle::ConstantTimeEq;

use super::error::{Refusal, Result};

/// For a request's head, and again for its body, which holds a place in the queue while it arrives.
pub const ARRIVAL_TIME: Duration = Duration::from_secs(30);
/// A connection that closes on a client that is still sending loses its answer. So this much of a refused body is
/// read and dropped.
const DRAINED_BYTES: usize = 256 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(3);

pub struct Intake {
    pub api_key: Option<String>,
    pub max_bytes: usize,
}

impl Intake {
    pub fn admit(&self, headers: &HeaderMap) -> Result<()> {
        let Some(key) = &self.api_key else { return check_origin(headers) };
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
        let whole = tokio::time::timeout(ARRIVAL_TIME, async {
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
        let late = format!("the body did not arrive within {} seconds", ARRIVAL_TIME.as_secs());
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

/// A browser lets any site post to this machine. Without a key, only this machine's own pages may.
fn check_origin(headers: &HeaderMap) -> Result<()> {
    let is_local = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|host: IpAddr| host.is_loopback())
    };
    match headers.get(header::ORIGIN).map(|origin| Uri::try_from(origin.as_bytes())) {
        None => Ok(()),
        Some(Ok(origin)) if origin.host().is_some_and(is_local) => Ok(()),
        Some(_) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "origin_not_allowed",
            "a page of another site needs a server with --api-key, behind a proxy that adds CORS headers",
        )),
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
