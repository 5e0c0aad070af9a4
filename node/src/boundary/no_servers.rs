//! Stands in for `servers` on Windows, where a Job Object ends all of a program's processes with it.

/// There are none.
pub enum Servers {}

/// See [`Servers`].
pub enum Neighbour {}

impl Servers {
    pub fn freeze(&self) -> std::future::Ready<std::io::Result<impl Sized + use<>>> {
        std::future::ready(Ok(()))
    }

    pub fn neighbour(&self) -> Neighbour {
        match *self {}
    }
}
