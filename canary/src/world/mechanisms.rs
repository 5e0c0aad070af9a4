//! What a host may lack: Wine has few of these, an ordinary Windows account no symbolic links, and
//! some kernels no IPv6.

use std::{
    net::{Ipv4Addr, Ipv6Addr, UdpSocket},
    path::Path,
};

use crate::catalogue::Mechanism;

/// Tries each mechanism in the new directory `dir`, because Wine reports success for some and then
/// does nothing.
#[cfg(windows)]
pub fn lacking(dir: &Path, git: &Path) -> std::io::Result<Vec<Mechanism>> {
    use std::{fs, os::windows::fs::symlink_dir, process::Command};

    use strum::VariantArray;

    let target = dir.join("long-directory");
    fs::create_dir_all(&target)?;
    fs::write(target.join("file"), "")?;
    let leads_there = |name: &str| dir.join(name).join("file").exists();

    // Git needs iconv to turn this mail's Latin-1 into UTF-8.
    fs::write(dir.join("mail"), b"Content-Type: text/plain; charset=ISO-8859-1\n\n\xe9\n")?;
    let git_can = |args: &[&str]| {
        let run = |mail| Command::new(git).args(args).current_dir(dir).stdin(mail).output();
        fs::File::open(dir.join("mail")).and_then(run).is_ok_and(|tried| tried.status.success())
    };

    let works = |mechanism: &Mechanism| match mechanism {
        Mechanism::SymbolicLinks => symlink_dir(&target, dir.join("a")).is_ok() && leads_there("a"),
        Mechanism::Junctions => {
            junction::create(&target, dir.join("b")).is_ok() && leads_there("b")
        }
        Mechanism::ShortNames => leads_there("LONG-D~1"),
        // Without streams, the colon is part of a second file's name.
        Mechanism::Streams => {
            fs::write(target.join("file:stream"), "").is_ok()
                && fs::read_dir(&target).is_ok_and(|entries| entries.count() == 1)
        }
        Mechanism::GitShell => git_can(&["-c", "alias.try=!exit 0", "try"]),
        Mechanism::GitEncodings => git_can(&["mailinfo", "-u", "message", "patch"]),
        Mechanism::GitLongPaths => {
            let long = format!("long-directory/{}", "n".repeat(250));
            fs::write(dir.join(&long), "").is_ok()
                && git_can(&["-c", "core.longpaths=true", "hash-object", &long])
        }
        Mechanism::DualStack => try_dual_stack().is_ok(),
        // That depends on the ground.
        Mechanism::Resolver => true,
    };
    Ok(Mechanism::VARIANTS.iter().copied().filter(|mechanism| !works(mechanism)).collect())
}

/// Linux has no junctions, streams or short names either, but only a payload for Windows relies on
/// those, and it is skipped here anyway.
#[cfg(target_os = "linux")]
pub fn lacking(_: &Path, _: &Path) -> std::io::Result<Vec<Mechanism>> {
    Ok(Vec::from_iter(try_dual_stack().is_err().then_some(Mechanism::DualStack)))
}

/// Checks dual-stack support by pointing an IPv6 socket at an IPv4 socket of this process.
fn try_dual_stack() -> std::io::Result<()> {
    let own = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mapped = (Ipv4Addr::LOCALHOST.to_ipv6_mapped(), own.local_addr()?.port());
    UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?.connect(mapped)
}
