//! The hub's HTTP protocol.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use millstream_io::{check_cancelled, note};
use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::patience::{is_busy, pause, requested_wait};
use super::{Settings, bad_reply, limits};
use crate::hub::Error;
use crate::hub::name::{is_commit, is_plain_part};

/// A file that the hub has.
pub(super) struct RemoteFile<'a> {
    pub name: &'a str,
    pub commit: String,
    /// Names the blob. It is the content's SHA-256 for a large file.
    pub etag: String,
    pub size: Option<u64>,
}

pub(super) enum Answer<'a> {
    Found(RemoteFile<'a>),
    /// Only the hub's own word for it, with the commit, is certain. A mirror or a proxy may give a bare 404.
    Absent {
        is_certain: bool,
    },
}

pub(super) struct Client<'a> {
    pub settings: &'a Settings,
    /// Whether to wait for a busy server, and to ask again over a connection that broke.
    pub is_patient: bool,
    agent: Agent,
    repo: &'a str,
}

impl<'a> Client<'a> {
    pub fn new(settings: &'a Settings, repo: &'a str) -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        #[allow(
            deprecated,
            reason = "its only lack is post-quantum key exchange; the other provider builds far slower"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(provider)
            .build();
        let connect_timeout = Some(settings.metadata_timeout.min(limits::CONNECT_TIMEOUT));
        let config = Agent::config_builder()
            .tls_config(tls)
            .user_agent(concat!("millstream/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // Followed by hand: a redirect's own headers describe the file.
            .max_redirects(0)
            .timeout_resolve(connect_timeout)
            .timeout_connect(connect_timeout)
            .build();
        Self { agent: config.new_agent(), settings, repo, is_patient: true }
    }

    pub fn describe<'f>(&self, revision: &str, file: &'f str) -> Result<Answer<'f>, Error> {
        let is_bare_404 =
            |reply: &Response<Body>| reply.status() == 404 && header(reply, "x-error-code").is_none();
        let mut replies = self.head(revision, file)?;
        if is_bare_404(&replies.last) {
            // It may be a passing failure, and a file that is left out changes the model's replies.
            replies = self.head(revision, file)?;
        }
        let last = &replies.last;
        if last.status() == 404 && header(last, "x-error-code") == Some("EntryNotFound") {
            return Ok(Answer::Absent {
                is_certain: replies.first_header("x-repo-commit") == Some(revision),
            });
        }
        // At a branch, it could as well be the model that is absent.
        if is_bare_404(last) && is_commit(revision) {
            return Ok(Answer::Absent { is_certain: false });
        }
        self.check_status(last, revision, file)?;

        let commit = replies.first_header("x-repo-commit").unwrap_or(revision);
        if !is_commit(commit) || (is_commit(revision) && commit != revision) {
            return Err(bad_reply(file, "the reply lacks the right X-Repo-Commit, so it is not from a hub"));
        }
        let etag = (replies.first_header("x-linked-etag").or_else(|| header(last, "etag")))
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'))
            .filter(|etag| is_plain_part(etag))
            .ok_or_else(|| bad_reply(file, "the reply has no usable ETag"))?;
        // A redirect's own length is not the file's.
        let length = header(last, "content-length").filter(|_| !last.status().is_redirection());
        let size = replies.first_header("x-linked-size").or(length);
        let size = size.and_then(|size| size.parse().ok());
        Ok(Answer::Found(RemoteFile { name: file, commit: commit.to_owned(), etag: etag.to_owned(), size }))
    }

    /// Asks for a file from `offset` on, and up to `end` if there is one. Returns the offset that the body starts at, which is zero
    /// if the server ignores ranges.
    pub fn open(&self, file: &RemoteFile, offset: u64, end: Option<u64>) -> Result<(u64, Body), Error> {
        let last = end.map_or(String::new(), |end| (end - 1).to_string());
        let range = (offset > 0 || end.is_some()).then(|| format!("bytes={offset}-{last}"));
        let reply = self.request(&Query { range, ..self.query(Method::GET, &file.commit, file.name) })?.last;
        let range = header(&reply, "content-range").unwrap_or_default();
        match reply.status().as_u16() {
            200 => Ok((0, reply.into_body())),
            206 if range.starts_with(&format!("bytes {offset}-")) => Ok((offset, reply.into_body())),
            206 | 416 if offset > 0 => self.open(file, 0, end),
            status => {
                self.check_status(&reply, &file.commit, file.name)?;
                Err(bad_reply(file.name, format!("the server answered HTTP {status}")))
            }
        }
    }

    /// Asks what the hub knows of a revision. Messages call the reply `subject`.
    pub fn about(&self, revision: &str, subject: &str) -> Result<Body, Error> {
        let path = format!("api/models/{}/revision/{}", self.repo, revision.replace('/', "%2F"));
        let reply = self.request(&Query { method: Method::GET, path, file: subject, range: None })?.last;
        self.check_status(&reply, revision, subject)?;
        Ok(reply.into_body())
    }

    fn query<'f>(&self, method: Method, revision: &str, file: &'f str) -> Query<'f> {
        let path = format!("{}/resolve/{}/{file}", self.repo, revision.replace('/', "%2F"));
        Query { method, path, file, range: None }
    }

    pub fn unreachable(&self, file: &str, source: io::Error) -> Error {
        Error::Unreachable { host: self.settings.host.clone(), file: format!("{}/{file}", self.repo), source }
    }

    fn check_status(&self, reply: &Response<Body>, revision: &str, file: &str) -> Result<(), Error> {
        let repo = self.repo.to_owned();
        match (reply.status().as_u16(), header(reply, "x-error-code")) {
            (200..=399, _) => Ok(()),
            (_, Some("GatedRepo")) => Err(Error::Gated { repo }),
            (_, Some("RevisionNotFound")) => Err(Error::Revision { repo, revision: revision.to_owned() }),
            (status @ (401 | 403 | 404), _) => Err(Error::NotFound { repo, status }),
            _ => Err(bad_reply(file, format!("the server answered HTTP {}", reply.status()))),
        }
    }

    fn head(&self, revision: &str, file: &str) -> Result<Replies, Error> {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        let mut tries_left = if self.is_patient { limits::CONNECTION_TRIES } else { 1 };
        loop {
            tries_left -= 1;
            match self.request(&self.query(Method::HEAD, revision, file)) {
                Err(Error::Unreachable { source, .. })
                    if tries_left > 0
                        && matches!(
                            source.kind(),
                            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
                        ) => {}
                result => return result,
            }
        }
    }

    /// An exchange, made again while the server is busy.
    fn request(&self, query: &Query) -> Result<Replies, Error> {
        let file = query.file;
        let mut backoffs = limits::BACKOFF_SECONDS.into_iter().map(Duration::from_secs);
        loop {
            check_cancelled()?;
            let replies = self.exchange(query)?;
            if !is_busy(replies.last.status()) {
                return Ok(replies);
            }
            let status = replies.last.status().as_u16();
            let requested = requested_wait(replies.last.headers());
            let wait = backoffs.next().map(|backoff| requested.unwrap_or(backoff));
            let Some(wait) = wait.filter(|&wait| self.is_patient && wait <= limits::LONGEST_WAIT) else {
                return Err(Error::Busy {
                    host: self.settings.host.clone(),
                    file: format!("{}/{file}", self.repo),
                    status,
                    wait_seconds: requested.map(|wait| wait.as_secs()),
                });
            };
            note(format_args!(
                "The hub is busy (HTTP {status}); asking for {file} again in {} s",
                wait.as_secs()
            ));
            pause(wait)?;
        }
    }

    /// One request, and those that its redirects lead to.
    fn exchange(&self, Query { method, path, file, range }: &Query) -> Result<Replies, Error> {
        let Settings { endpoint, token, .. } = self.settings;
        let url = format!("{endpoint}/{path}");
        let hub: Uri = url.parse().map_err(|cause| self.unreachable(file, io::Error::other(cause)))?;
        let is_head = method == Method::HEAD;
        let timeout = if is_head { self.settings.metadata_timeout } else { self.settings.download_timeout };

        let mut uri = hub.clone();
        let mut redirects = Vec::new();
        while redirects.len() <= limits::REDIRECTS {
            // Sizes and ranges count the file's own bytes, so it must not be compressed on the way.
            let mut request =
                Request::builder().method(method).uri(&uri).header("accept-encoding", "identity");
            if let Some(token) = token.as_ref().filter(|_| same_origin(&uri, &hub)) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if let Some(range) = range {
                request = request.header("range", range);
            }
            let request =
                request.body(()).map_err(|cause| self.unreachable(file, io::Error::other(cause)))?;
            let reply =
                self.send(request, timeout).map_err(|cause| self.unreachable(file, without_url(cause)))?;

            if !reply.status().is_redirection() {
                return Ok(Replies { redirects, last: reply });
            }
            let next = header(&reply, "location").and_then(|location| follow(&uri, location));
            // Storage may refuse a HEAD, since its addresses are signed for a GET.
            let leaves_the_hub = next.as_ref().is_some_and(|next| !same_origin(next, &hub));
            let has = |name| header(&reply, name).is_some();
            let is_described = match leaves_the_hub {
                true => has("x-linked-etag") || (has("x-repo-commit") && has("etag")),
                false => has("x-linked-etag") && has("x-linked-size"),
            };
            if is_head && is_described {
                return Ok(Replies { redirects, last: reply });
            }
            uri =
                next.ok_or_else(|| bad_reply(file, "a redirect is malformed, or leads from HTTPS to HTTP"))?;
            redirects.push(reply);
        }
        Err(bad_reply(file, format!("there are more than {} redirects", limits::REDIRECTS)))
    }

    fn send(&self, request: Request<()>, timeout: Duration) -> Result<Response<Body>, ureq::Error> {
        let local = is_loopback(request.uri());
        let config = (self.agent.configure_request(request))
            .timeout_recv_response(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        // A proxy's loopback is not ours.
        self.agent.run(if local { config.proxy(None) } else { config }.build())
    }
}

/// What one request asks for.
struct Query<'a> {
    method: Method,
    /// After the endpoint.
    path: String,
    /// What messages call it.
    file: &'a str,
    range: Option<String>,
}

/// The replies to one request.
struct Replies {
    redirects: Vec<Response<Body>>,
    last: Response<Body>,
}

impl Replies {
    fn first_header(&self, name: &str) -> Option<&str> {
        self.redirects.iter().chain([&self.last]).find_map(|reply| header(reply, name))
    }
}

fn header<'r>(reply: &'r Response<Body>, name: &str) -> Option<&'r str> {
    reply.headers().get(name)?.to_str().ok()
}

/// These errors quote a URL, which may hold a password or a signature.
fn without_url(error: ureq::Error) -> io::Error {
    match error {
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => io::Error::other("a URL is malformed"),
        other => other.into_io(),
    }
}

fn same_origin(a: &Uri, b: &Uri) -> bool {
    a.scheme() == b.scheme() && a.authority() == b.authority()
}

fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Where a redirect leads, unless it gives up encryption.
fn follow(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    let url = if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.contains("://") {
        location.to_owned()
    } else {
        format!("{scheme}://{authority}{}/{location}", from.path().rsplit_once('/')?.0)
    };
    let to: Uri = url.parse().ok()?;
    [scheme, "https"].contains(&to.scheme_str()?).then_some(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_resolve_and_never_drop_encryption() {
        let from = Uri::from_static("https://hub.example/a/b");
        for (location, expected, trusted) in [
            ("/c?d=1", "https://hub.example/c?d=1", true),
            ("c", "https://hub.example/a/c", true),
            ("//cdn.example/c", "https://cdn.example/c", false),
            ("https://hub.example:8443/c", "https://hub.example:8443/c", false),
        ] {
            let to = follow(&from, location).unwrap();
            assert_eq!((to.to_string().as_str(), same_origin(&from, &to)), (expected, trusted));
        }
        assert_eq!(follow(&from, "http://hub.example/c"), None);
    }
}
