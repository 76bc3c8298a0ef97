//! The admin socket. The thread `admin` accepts, and each request has a short-lived thread of its
//! own, so a client that stops reading or writing holds up only itself.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::net::UnixListener;
use mio::{Events, Interest, Poll, Token, Waker};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use socket2::{Domain, SockAddr, Socket, Type};

use super::error::AdminError;
use super::handle::Admin;
use super::protocol::{Answer, Request};

/// Further clients wait in the backlog. To make room for them, a client is cut off once it has taken
/// `STUCK_AFTER` to ask or to read its answer.
const MAX_CLIENTS: usize = 32;
const STUCK_AFTER: Duration = Duration::from_millis(500);
const FULL_RETRY: Duration = Duration::from_millis(2);
const MAX_REQUEST: u64 = 16 << 10;
/// How long either end waits for the other to read or write.
const IO_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an answer may delay the end, such as the one to the `drain` that caused it.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
/// When to accept again after a failure, such as having no descriptor left.
const RETRY: Duration = Duration::from_millis(100);
const STOP: Token = Token(1);

/// Answers `drumfire admin`. Dropping it stops that, and removes the socket.
#[derive(Debug)]
pub struct AdminSocket {
    stop: Waker,
    thread: Option<JoinHandle<()>>,
    file: SocketFile,
}

struct Client {
    stream: UnixStream,
    /// Since when it has been waited for. `None` while its request is carried out, and once it is cut off.
    awaited_since: Mutex<Option<Instant>>,
}

#[derive(Debug)]
struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Admin {
    /// Serves this handle on a Unix socket that only the process's user, and root, can open. It
    /// replaces a socket that a crash has left, or that this server has made before; but no other file, and no
    /// socket of another server.
    pub fn listen(&self, path: impl AsRef<Path>) -> Result<AdminSocket, AdminError> {
        let (path, admin) = (path.as_ref(), self.clone());
        let start = || {
            let mut own = self.bans.enforced.socket.lock();
            let ((mut listener, file), poll) = (bind(path, *own)?, Poll::new()?);
            *own = Some(file.inode);
            poll.registry().register(&mut listener, Token(0), Interest::READABLE)?;
            let stop = Waker::new(poll.registry(), STOP)?;
            let thread = thread::Builder::new().name("admin".into());
            let thread = Some(thread.spawn(move || accept(&listener, poll, &admin))?);
            Ok(AdminSocket { stop, thread, file })
        };
        start().map_err(|cause| AdminError::Socket { path: path.into(), cause })
    }
}

/// Finds out whether a socket could be made at this path.
#[cfg(feature = "hosting")]
pub fn check_path(path: &Path) -> Result<(), AdminError> {
    let check = || {
        SockAddr::unix(path)?;
        fs::metadata(crate::files::folder_of(path).join("."))?;
        existing_socket(path).map(drop)
    };
    check().map_err(|cause| AdminError::Socket { path: path.into(), cause })
}

fn existing_socket(path: &Path) -> io::Result<Option<u64>> {
    match fs::symlink_metadata(path) {
        Ok(file) if file.file_type().is_socket() => Ok(Some(file.ino())),
        Ok(_) => Err(io::Error::other("something else than a socket is there")),
        Err(_) => Ok(None),
    }
}

fn bind(path: &Path, own: Option<u64>) -> io::Result<(UnixListener, SocketFile)> {
    let (address, socket) = (SockAddr::unix(path)?, Socket::new(Domain::UNIX, Type::STREAM, None)?);
    if let Some(existing) = existing_socket(path)? {
        let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        probe.set_nonblocking(true)?;
        match probe.connect(&address) {
            _ if own == Some(existing) => fs::remove_file(path)?,
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => return Err(io::Error::other("another server is using it")),
        }
    }
    socket.bind(&address)?;
    let file = SocketFile { inode: fs::symlink_metadata(path)?.ino(), path: path.into() };
    // Nobody can connect before the listen, so the umask opens no window.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(1024)?;
    socket.set_nonblocking(true)?;
    Ok((UnixListener::from_std(OwnedFd::from(socket).into()), file))
}

fn accept(listener: &UnixListener, mut poll: Poll, admin: &Admin) {
    let mut events = Events::with_capacity(2);
    let mut clients = Vec::<Weak<Client>>::new();
    while !events.iter().any(|event| event.token() == STOP) {
        let timeout = loop {
            clients.retain(|client| client.strong_count() > 0);
            if clients.len() >= MAX_CLIENTS {
                for client in clients.iter().filter_map(Weak::upgrade) {
                    client.cut_off_if_stuck();
                }
                break Some(FULL_RETRY);
            }
            let stream = match listener.accept() {
                Ok((stream, _)) => UnixStream::from(stream),
                Err(error) => break (error.kind() != ErrorKind::WouldBlock).then_some(RETRY),
            };
            let client = Arc::new(Client { stream, awaited_since: Some(Instant::now()).into() });
            clients.push(Arc::downgrade(&client));
            let (thread, admin) = (thread::Builder::new().name("admin".into()), admin.clone());
            // Either failure closes the stream, which tells the client.
            let _ = thread.spawn(move || client.serve(&admin));
        };
        let polled = poll.poll(&mut events, timeout);
        if polled.is_err_and(|error| error.kind() != ErrorKind::Interrupted) {
            tracing::error!("the admin socket stopped");
            break;
        }
    }
    let shut_down = |how| {
        clients.iter().filter_map(Weak::upgrade).for_each(|client| _ = client.stream.shutdown(how));
    };
    shut_down(Shutdown::Read);
    let began = Instant::now();
    while clients.iter().any(|client| client.strong_count() > 0) && began.elapsed() < LAST_ANSWERS {
        thread::sleep(Duration::from_millis(1));
    }
    shut_down(Shutdown::Both);
}

impl Client {
    fn serve(&self, admin: &Admin) -> io::Result<()> {
        self.stream.set_nonblocking(false)?;
        set_timeouts(&self.stream)?;
        let mut request = Vec::new();
        BufReader::new((&self.stream).take(MAX_REQUEST)).read_until(b'\n', &mut request)?;
        // One who is cut off takes their request to have failed, so it must not be carried out.
        if self.awaited_since.lock().take().is_none() {
            return Ok(());
        }
        let answer = admin.answer(&request);
        *self.awaited_since.lock() = Some(Instant::now());
        write_line(&self.stream, answer)
    }

    fn cut_off_if_stuck(&self) {
        if self.awaited_since.lock().take_if(|since| since.elapsed() > STUCK_AFTER).is_some() {
            let _ = self.stream.shutdown(Shutdown::Both);
        }
    }
}

fn set_timeouts(stream: &UnixStream) -> io::Result<()> {
    stream.set_read_timeout(Some(IO_TIMEOUT))?;
    stream.set_write_timeout(Some(IO_TIMEOUT))
}

fn write_line(mut stream: &UnixStream, mut line: Vec<u8>) -> io::Result<()> {
    line.push(b'\n');
    stream.write_all(&line)
}

impl Drop for AdminSocket {
    fn drop(&mut self) {
        self.file.remove();
        if self.stop.wake().is_ok() {
            self.thread.take().into_iter().for_each(|thread| drop(thread.join()));
        }
    }
}

impl SocketFile {
    /// Unless the path has passed to another server.
    fn remove(&mut self) {
        let path = std::mem::take(&mut self.path);
        if fs::symlink_metadata(&path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(path);
        }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Asks the server at an admin socket. `T` is what the [`Admin`] method of the request's name returns.
pub fn call<T: DeserializeOwned>(
    socket: impl AsRef<Path>,
    request: &Request,
) -> Result<T, AdminError> {
    let ask = || {
        let (stream, mut answer) = (UnixStream::connect(&socket)?, Vec::new());
        set_timeouts(&stream)?;
        write_line(&stream, serde_json::to_vec(request)?)?;
        let read = BufReader::new(&stream).read_until(b'\n', &mut answer);
        match read.map_err(|error| error.kind()) {
            Ok(_) if answer.ends_with(b"\n") => Ok(serde_json::from_slice(&answer)?),
            Err(ErrorKind::WouldBlock) => Err(io::Error::other("the server does not answer")),
            _ => Err(io::Error::other("the server hung up")),
        }
    };
    match ask().map_err(|cause| AdminError::Socket { path: socket.as_ref().into(), cause })? {
        Answer::Ok(result) => Ok(result),
        Answer::Error(text) => Err(AdminError::Remote(text)),
    }
}
