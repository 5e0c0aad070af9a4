//! Keeps the end of a program's output, in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::report::{Clean, Redactor};

/// Far more than any report shows, because masking comes before cutting.
const REDACTION_WINDOW: usize = 1024 * 1024;

pub struct Output {
    pub stdout: Tail,
    pub stderr: Tail,
}

impl Output {
    /// Keeps at least `stdout_bytes` of standard output.
    pub fn new(stdout_bytes: usize) -> Self {
        Self { stdout: Tail::new(stdout_bytes), stderr: Tail::new(0) }
    }
}

pub struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    start_was_dropped: bool,
}

impl Tail {
    pub fn new(at_least: usize) -> Self {
        let limit = at_least.max(REDACTION_WINDOW);
        Self { bytes: VecDeque::new(), limit, start_was_dropped: false }
    }

    /// Reads until the stream ends or fails.
    pub async fn drain(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut chunk = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = stream.read(&mut chunk).await {
            let excess = (self.bytes.len() + length).saturating_sub(self.limit);
            self.start_was_dropped |= excess > 0;
            self.bytes.drain(..excess);
            self.bytes.extend(&chunk[..length]);
        }
    }

    pub fn raw(&mut self) -> &[u8] {
        self.bytes.make_contiguous()
    }

    pub fn clean(&self, redactor: &Redactor) -> Clean {
        let skipped = self.bytes.len().saturating_sub(REDACTION_WINDOW);
        let window: Vec<u8> = self.bytes.range(skipped..).copied().collect();
        redactor.clean_window(&window, self.start_was_dropped || skipped > 0)
    }
}
