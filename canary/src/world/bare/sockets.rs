//! Unix sockets at paths of any length.

use std::{io, path::Path};

use tokio::io::{AsyncRead, AsyncWrite};

/// A socket's own path may have only 107 bytes, so this goes by a descriptor of its folder.
#[cfg(unix)]
pub(super) fn bind(path: &Path) -> io::Result<tokio::net::UnixListener> {
    use std::os::fd::AsRawFd;

    let dir = std::fs::File::open(path.parent().unwrap_or(path))?;
    let short = Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string());
    tokio::net::UnixListener::bind(short.join(path.file_name().unwrap_or_default()))
}

/// The socket to which the relay connects.
pub(crate) struct RelayListener(#[cfg(unix)] tokio::net::UnixListener);

#[cfg(unix)]
impl RelayListener {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        bind(path).map(Self)
    }

    pub async fn accept(&self) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
        Ok(self.0.accept().await?.0)
    }
}

#[cfg(windows)]
impl RelayListener {
    pub(super) fn at(_: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub async fn accept(&self) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
        Ok(tokio::io::empty())
    }
}
