//! Covers the owner's part of the file system with the world's, and makes the rest read-only.

use std::{
    collections::BTreeSet,
    fs,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::symlink,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::{
    fs::{Mode, OFlags, open, statvfs},
    io::Errno,
    mount::{
        MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change, mount_remount,
    },
};

use crate::{actor_support::mounts, orders::replica::Content};

pub fn arrange(paths: &[(PathBuf, Content)]) -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("this host lets a user namespace mount nothing")?;

    // Each source is opened while it is still in sight.
    let open_source = |(_, content): &(PathBuf, Content)| match content {
        Content::Writable(source) | Content::ReadOnly(source) => {
            open(source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
        }
        _ => None,
    };
    raise_the_limit_on_open_files();
    let sources = Vec::from_iter(paths.iter().map(open_source));

    let mut writable = BTreeSet::new();
    for ((path, content), source) in paths.iter().zip(sources) {
        place(path, content, source)
            .with_context(|| format!("cannot set up {}", path.display()))?;
        if matches!(content, Content::Writable(_) | Content::Scratch | Content::Terminals) {
            writable.insert(path.as_path());
        }
    }
    for mounts::Mount { at, .. } in mounts::all()? {
        // The kernel lets a sandbox mount its own only if these two are as the machine has them.
        let is_the_kernels = at.starts_with("/proc") || at == Path::new("/sys");
        if !writable.contains(at.as_path()) && !is_the_kernels {
            make_read_only(&at).with_context(|| format!("cannot protect {}", at.display()))?;
        }
    }
    Ok(())
}

fn raise_the_limit_on_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn place(path: &Path, content: &Content, source: Option<OwnedFd>) -> Result<()> {
    let new_file_system = |kind: &str, options| {
        fs::create_dir_all(path)?;
        Ok(mount(kind, path, kind, MountFlags::NOSUID, Some(options))?)
    };
    let make_parent = || path.parent().map_or(Ok(()), fs::create_dir_all);
    match (content, source) {
        (Content::Scratch, _) => new_file_system("tmpfs", c"mode=1777"),
        (Content::Folder, _) => Ok(fs::create_dir_all(path)?),
        (Content::Terminals, _) => new_file_system("devpts", c"ptmxmode=666,mode=620"),
        (Content::Shut, _) => match mount_bind_recursive("/dev/null", path) {
            Err(Errno::NOENT) => Ok(()),
            covered => Ok(covered?),
        },
        (Content::Link(_), _) if path.symlink_metadata().is_ok() => Ok(()),
        (Content::Link(target), _) => Ok(make_parent().and_then(|()| symlink(target, path))?),
        // A program of the machine's may have gone since the run began.
        (Content::ReadOnly(_), None) => Ok(()),
        (_, source) => {
            let source = source.context("its source is missing")?;
            let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", source.as_raw_fd()));
            if by_descriptor.is_dir() {
                fs::create_dir_all(path)?;
            } else if !path.exists() {
                make_parent().and_then(|()| fs::write(path, ""))?;
            }
            Ok(mount_bind_recursive(by_descriptor, path)?)
        }
    }
}

fn make_read_only(path: &Path) -> Result<(), Errno> {
    // These flags have the same numbers in both calls, and may not be given up here.
    let locked = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let remounted = statvfs(path).and_then(|now| {
        let kept = MountFlags::from_bits_retain(now.f_flag.bits() as u32) & locked;
        mount_remount(path, MountFlags::BIND | MountFlags::RDONLY | kept, "")
    });
    match remounted {
        // It lies under a cover, or where the user cannot go.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::INVAL | Errno::ACCESS | Errno::NOTCONN) => Ok(()),
        other => other,
    }
}
