//! Processes, limits and file names, as Linux and Windows each handle them. What the rest of the
//! node uses on both systems has the same name in both modules.

mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod names;
mod private_file;
#[cfg(windows)]
mod windows;

pub use limits::RunLimits;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use names::is_windows_name;
pub use private_file::write_private;
#[cfg(windows)]
pub use windows::*;
