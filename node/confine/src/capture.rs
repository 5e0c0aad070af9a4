//! Keeps the end of a program's output, in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// Far more than any report shows. Secrets are masked before a text is cut to size, since a cut
/// through a secret would leave a part that no longer matches.
const WINDOW_BYTES: usize = 1024 * 1024;
pub(super) const CHUNK_BYTES: usize = 64 * 1024;

/// The last bytes of a program's standard output and standard error.
#[derive(Default)]
pub struct Output {
    pub stdout: Tail,
    pub stderr: Tail,
}

impl Output {
    /// For a program whose standard output is parsed: keeps at least `bytes` of it.
    pub fn keeping_stdout(bytes: usize) -> Self {
        let stdout = Tail { limit: bytes.max(WINDOW_BYTES), ..Tail::default() };
        Self { stdout, stderr: Tail::default() }
    }
}

/// The end of one stream, as the program wrote it.
pub struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    start_was_dropped: bool,
    /// Is shown each line once it is whole, with the length of the line so far.
    follower: Option<(Follower, usize)>,
}

pub type Follower = Box<dyn FnMut(&[u8]) + Send + Sync>;

/// The last mebibyte of a stream, from which a log is made.
pub struct Window {
    pub bytes: Vec<u8>,
    /// The stream had more before this, so the window may open in the middle of a secret.
    pub start_was_dropped: bool,
}

impl Default for Tail {
    fn default() -> Self {
        Self {
            bytes: VecDeque::new(),
            limit: WINDOW_BYTES,
            start_was_dropped: false,
            follower: None,
        }
    }
}

impl Tail {
    /// Reads until the stream ends or fails.
    pub async fn drain(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = stream.read(&mut chunk).await {
            self.append(&chunk[..length]);
        }
    }

    /// `chunk` must be no longer than [`CHUNK_BYTES`].
    pub(super) fn append(&mut self, chunk: &[u8]) {
        let excess = (self.bytes.len() + chunk.len()).saturating_sub(self.limit);
        self.start_was_dropped |= excess > 0;
        self.bytes.drain(..excess);
        let Some((follower, length)) = &mut self.follower else { return self.bytes.extend(chunk) };
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.bytes.extend(piece);
            *length += piece.len();
            if piece.ends_with(b"\n") {
                let start = self.bytes.len().saturating_sub(std::mem::take(length));
                follower(&Vec::from_iter(self.bytes.range(start..).copied()));
            }
        }
    }

    pub fn follow(&mut self, follower: Follower) {
        self.follower = Some((follower, 0));
    }

    /// All that was kept.
    pub fn raw(&mut self) -> &[u8] {
        self.bytes.make_contiguous()
    }

    /// The complete stream, or `None` if it was too long to keep in full.
    pub fn whole(&mut self) -> Option<&[u8]> {
        (!self.start_was_dropped).then(|| self.raw())
    }

    pub fn window(&self) -> Window {
        let skipped = self.bytes.len().saturating_sub(WINDOW_BYTES);
        Window {
            bytes: self.bytes.range(skipped..).copied().collect(),
            start_was_dropped: self.start_was_dropped || skipped > 0,
        }
    }
}
