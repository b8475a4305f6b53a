//! Decides who may use the server, on every route.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use super::error::{ApiError, Result};

pub enum Access {
    /// Whoever has this key.
    Key(String),
    /// Programs and pages of this machine.
    Local,
    /// Whoever can reach the address, but for the pages of other sites.
    Open,
}

impl Access {
    pub fn new(api_key: Option<String>, address: IpAddr) -> Self {
        match api_key {
            Some(key) => Self::Key(key),
            None if is_loopback(address) => Self::Local,
            None => Self::Open,
        }
    }

    pub fn check(&self, target: &Uri, headers: &HeaderMap) -> Result<()> {
        match self {
            Self::Key(key) => check_key(key, headers),
            Self::Local => check_origin(headers).and_then(|()| check_host(target, headers)),
            Self::Open => check_origin(headers),
        }
    }
}

fn check_key(key: &str, headers: &HeaderMap) -> Result<()> {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, given)) if given.trim().as_bytes().ct_eq(key.as_bytes()).into() => Ok(()),
        _ => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
        )),
    }
}

/// A browser lets any site post to this machine, and says which site it was.
fn check_origin(headers: &HeaderMap) -> Result<()> {
    let mut origins =
        headers.get_all(header::ORIGIN).iter().map(|origin| origin.to_str().unwrap_or_default());
    if origins.all(|origin| origin.split_once("://").is_some_and(|(_, authority)| is_local(authority))) {
        return Ok(());
    }
    Err(ApiError::new(
        StatusCode::FORBIDDEN,
        "origin_not_allowed",
        "a page of another site needs a server with --api-key, behind a proxy that adds CORS headers",
    ))
}

/// By DNS rebinding a site points its own name at this machine, and then only that name gives its pages away.
/// Browsers always send one, so a request that names no host may pass.
fn check_host(target: &Uri, headers: &HeaderMap) -> Result<()> {
    let hosts = headers.get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or_default());
    if hosts.chain(target.authority().map(|authority| authority.as_str())).all(is_local) {
        return Ok(());
    }
    Err(ApiError::new(
        StatusCode::FORBIDDEN,
        "host_not_allowed",
        "the Host is not this machine; call it localhost, 127.0.0.1 or [::1], or start the server with --api-key",
    ))
}

/// Whether `HOST[:PORT]` is this machine, whatever DNS says.
fn is_local(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    let address = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
    host.strip_suffix('.').unwrap_or(host).eq_ignore_ascii_case("localhost")
        || address.parse().is_ok_and(is_loopback)
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}
