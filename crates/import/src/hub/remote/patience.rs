//! How long to wait for a busy server.

use std::time::{Duration, Instant, SystemTime};

use millstream_io::{Cancelled, check_cancelled};
use ureq::http::{HeaderMap, StatusCode};

/// Whether the same request may succeed later. These are the statuses that `huggingface_hub` retries.
pub(super) fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

/// The wait that a reply asks for: until a spent `RateLimit` such as `"api";r=0;t=55` is renewed, or `Retry-After`.
pub(super) fn requested_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let parameter = |name: &str| -> Option<u64> {
        let mut pairs = header("ratelimit")?.split([';', ',']).filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| key.trim() == name)?.1.trim().parse().ok()
    };
    let renewal = parameter("t").filter(|_| parameter("r") == Some(0));
    renewal.map(Duration::from_secs).or_else(|| retry_after(header("retry-after")?.trim()))
}

/// Seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Sleeps, unless the work is cancelled.
pub(super) fn pause(length: Duration) -> Result<(), Cancelled> {
    const SLICE: Duration = Duration::from_millis(50);
    let start = Instant::now();
    loop {
        check_cancelled()?;
        match length.checked_sub(start.elapsed()) {
            Some(left) => std::thread::sleep(left.min(SLICE)),
            None => return Ok(()),
        }
    }
}

#[test]
fn retry_after_may_be_a_date() {
    let hour = Duration::from_secs(3600);
    let wait = retry_after(&httpdate::fmt_http_date(SystemTime::now() + hour)).unwrap();
    assert!(hour / 2 < wait && wait <= hour);
}

#[test]
fn a_spent_rate_limit_comes_before_retry_after() {
    for (limit, retry_after, expected) in
        [(r#""api"; r = 0; t=55"#, "7", Some(55)), (r#""api";r=3;t=55"#, " 7", Some(7)), ("", "soon", None)]
    {
        let mut headers = HeaderMap::new();
        headers.insert("ratelimit", limit.parse().unwrap());
        headers.insert("retry-after", retry_after.parse().unwrap());
        assert_eq!(requested_wait(&headers), expected.map(Duration::from_secs));
    }
}
