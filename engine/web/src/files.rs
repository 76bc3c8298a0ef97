//! The static files: those under `web.root`, and those built into the program. `routes` honours one
//! `Range`, `If-Range` and `If-None-Match` for them.

use std::collections::HashMap;
use std::io::{self, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncSeekExt, ReadBuf};

use crate::config::Fault;

const CHUNK: u64 = 32 << 10;

#[derive(Debug)]
pub struct Files {
    root: Option<PathBuf>,
    /// Each with its version.
    built_in: HashMap<String, (Bytes, String)>,
}

#[derive(Debug)]
pub enum Found {
    File {
        body: Body,
        content_type: String,
        version: String,
    },
    /// A directory, named without its last slash.
    Directory,
    Nothing,
    /// It is there, and cannot be opened.
    Unreadable,
}

/// A response's bytes. A file is read as fast as the peer takes it.
#[derive(Debug)]
pub enum Body {
    Memory(Bytes),
    Disk { file: tokio::fs::File, left: u64 },
}

impl Files {
    pub fn new(root: Option<PathBuf>, built_in: HashMap<String, Bytes>) -> Result<Files, Fault> {
        if let Some(root) = &root {
            root.read_dir()
                .map_err(|error| Fault::new("web.root", format!("{root:?}: {error}")))?;
        }
        let built_in = built_in.into_iter().map(|(path, bytes)| {
            let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
            let version = base16ct::lower::encode_string(&hash.as_ref()[..12]);
            (path, (bytes, version))
        });
        Ok(Files { root, built_in: built_in.collect() })
    }

    pub async fn find(&self, url_path: &str) -> Found {
        let Some(path) = relative(url_path) else { return Found::Nothing };
        if let Some(root) = self.root.clone() {
            let path = path.clone();
            if let Ok(Some(found)) = tokio::task::spawn_blocking(move || open(&root, &path)).await {
                return found;
            }
        }
        let Some((bytes, version)) = self.built_in.get(&path).cloned() else {
            return Found::Nothing;
        };
        Found::File { body: Body::Memory(bytes), content_type: content_type(&path), version }
    }
}

/// The file that a URL's path names, if every part of it is a plain name that is not hidden.
fn relative(url_path: &str) -> Option<String> {
    let index = if url_path.ends_with('/') { "index.html" } else { "" };
    let path = percent_decode_str(url_path.strip_prefix('/')?).decode_utf8().ok()? + index;
    let is_plain = |name: &str| {
        let is_special = |c: char| c.is_control() || c == '\\' || c == ':';
        !name.is_empty() && !may_be_hidden(name) && !name.contains(is_special)
    };
    path.split('/').all(is_plain).then(|| path.into_owned())
}

#[cfg(not(windows))]
fn may_be_hidden(name: &str) -> bool {
    name.starts_with('.')
}

/// Windows also opens `.env` by a short name such as `ENV~1`, and ignores dots and spaces at its end.
#[cfg(windows)]
fn may_be_hidden(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end();
    name.starts_with('.') || (stem.contains('~') && stem.chars().count() <= 8)
}

/// The root is resolved each time, since a deployment may point a link at a new one.
fn open(root: &Path, path: &str) -> Option<Found> {
    let root = root.canonicalize().ok()?;
    let target = root.join(path).canonicalize().ok().filter(|target| target.starts_with(&root))?;
    if target.is_dir() {
        return Some(Found::Directory);
    }
    let read = || -> io::Result<Found> {
        let file = std::fs::File::open(&target)?;
        let metadata = file.metadata()?;
        let changed = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Found::File {
            body: Body::Disk { file: file.into(), left: metadata.len() },
            content_type: content_type(path),
            version: format!("{:x}-{:x}", changed.as_nanos(), metadata.len()),
        })
    };
    // Opening a pipe would block.
    target.is_file().then(|| read().unwrap_or(Found::Unreadable))
}

/// Browsers guess the encoding of text that does not state it.
fn content_type(path: &str) -> String {
    let mime = mime_guess::from_path(path).first_or_octet_stream();
    let charset = if mime.type_() == mime_guess::mime::TEXT { "; charset=utf-8" } else { "" };
    format!("{mime}{charset}")
}

impl Body {
    pub fn len(&self) -> u64 {
        match self {
            Body::Memory(bytes) => bytes.len() as u64,
            Body::Disk { left, .. } => *left,
        }
    }

    /// Leaves only this part, before any has been read.
    pub async fn narrow(&mut self, range: &Range<u64>) -> io::Result<()> {
        match self {
            Body::Memory(bytes) => *bytes = bytes.slice(range.start as usize..range.end as usize),
            Body::Disk { file, left } => {
                *left = range.end - file.seek(SeekFrom::Start(range.start)).await?
            }
        }
        Ok(())
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = match self.get_mut() {
            Body::Memory(bytes) => std::mem::take(bytes),
            Body::Disk { file, left } => {
                let mut chunk = vec![0; CHUNK.min(*left) as usize];
                let mut buffer = ReadBuf::new(&mut chunk);
                ready!(Pin::new(file).poll_read(cx, &mut buffer))?;
                let read = buffer.filled().len();
                *left -= read as u64;
                Bytes::from(chunk).slice(..read)
            }
        };
        Poll::Ready((!chunk.is_empty()).then(|| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.len() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use super::*;

    #[test]
    fn a_path_is_decoded_once_and_a_directory_stands_for_its_index() {
        let paths = ["/", "/a/", "/a%20b.js", "/%252e%252e/x"].map(|path| relative(path).unwrap());
        assert_eq!(paths, ["index.html", "a/index.html", "a b.js", "%2e%2e/x"]);
    }

    #[test]
    fn no_path_that_is_taken_has_a_part_that_is_hidden_or_leads_out() {
        let parts = ["/", "/", ".", "..", "%2e", "%2F", "%5c", "\\", "%00", "%", "%ff", "a", "C:"];
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let tail: String = (0..rng.u8(..7)).map(|_| rng.choice(parts).unwrap()).collect();
            let Some(path) = relative(&format!("/{tail}")) else { continue };
            let is_plain =
                |part| matches!(part, Component::Normal(it) if it.as_encoded_bytes()[0] != b'.');
            assert!(Path::new(&path).components().all(is_plain), "{tail}");
            assert!(!path.contains(['\\', '\0', ':']), "{tail}");
            taken += 1;
        }
        assert!(taken > 1000);
    }
}
