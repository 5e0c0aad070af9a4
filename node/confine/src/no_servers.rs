//! Replaces `servers` on Windows, where a Job Object ends all of a program's processes with it.

/// This type has no values, because no program can leave servers running on Windows.
pub enum Servers {}

/// See [`Servers`].
pub enum Neighbour {}

/// See [`Servers`].
pub(crate) enum Frozen {}

impl Servers {
    pub(crate) async fn freeze(&self) -> std::io::Result<Frozen> {
        match *self {}
    }

    pub(crate) fn neighbour(&self) -> Neighbour {
        match *self {}
    }
}
