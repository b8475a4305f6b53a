//! What GGUF adds to a download: the list of a repository's files, and a file's header without the rest.

use std::io::Read;

use millstream_io::check_cancelled;

use super::client::{Client, RemoteFile};
use super::{bad_reply, limits};
use crate::gguf::parts::header_len;
use crate::hub::Error;
use crate::hub::cache::RepoCache;
use crate::hub::name::{is_commit, is_plain_path};

/// What a message calls the list.
const LISTING: &str = "the list of files";

/// The commit that a revision is at, and its files. The cache keeps them.
pub(super) fn list(
    client: &Client,
    cache: &RepoCache,
    revision: &str,
) -> Result<(String, Vec<String>), Error> {
    #[derive(serde::Deserialize)]
    struct Listing {
        sha: String,
        siblings: Vec<Sibling>,
    }

    #[derive(serde::Deserialize)]
    struct Sibling {
        rfilename: String,
    }

    let mut text = Vec::new();
    let body = client.about(revision, LISTING)?.into_reader();
    body.take(limits::LISTING_BYTES)
        .read_to_end(&mut text)
        .map_err(|cause| client.unreachable(LISTING, cause))?;
    let listing = serde_json::from_slice::<Listing>(&text).ok();
    let Listing { sha, siblings } = listing
        .filter(|listing| is_commit(&listing.sha) && (!is_commit(revision) || listing.sha == revision))
        .ok_or_else(|| {
            bad_reply(LISTING, "the reply lacks the right commit or its files, so it is not from a hub")
        })?;
    let files =
        Vec::from_iter(siblings.into_iter().map(|file| file.rfilename).filter(|file| is_plain_path(file)));
    cache.remember_listing(&sha, &files)?;
    Ok((sha, files))
}

/// Asks for twice as much of a file each time, until its header is whole.
pub(super) fn install_header(client: &Client, cache: &RepoCache, file: &RemoteFile) -> Result<(), Error> {
    let mut start = Vec::new();
    let mut wanted = limits::FIRST_HEADER_BYTES;
    let len = loop {
        check_cancelled()?;
        let (offset, body) = client.open(file, start.len() as u64, Some(wanted))?;
        start.truncate(offset as usize);
        let mut body = body.into_reader().take(wanted - offset);
        body.read_to_end(&mut start).map_err(|cause| client.unreachable(file.name, cause))?;
        match header_len(&start) {
            Ok(Some(len)) => break len,
            Ok(None) if start.len() as u64 == wanted => wanted *= 2,
            Ok(None) => {
                return Err(bad_reply(
                    file.name,
                    format!("it ends within its header, after {} bytes", start.len()),
                ));
            }
            Err(fault) => return Err(millstream_io::Error::file(file.name.as_ref(), fault).into()),
        }
    };
    cache.remember_header(&file.commit, file.name, &start[..len])
}
