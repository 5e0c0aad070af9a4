//! Access control lists that name the node's user and the system, and nobody else.

#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    ptr::{null, null_mut},
};

use windows_sys::Win32::{
    Foundation::{ERROR_SUCCESS, LocalFree, WIN32_ERROR},
    Security::{
        Authorization::{
            EXPLICIT_ACCESS_W, SET_ACCESS, SetEntriesInAclW, TRUSTEE_IS_SID, TRUSTEE_W,
        },
        CreateWellKnownSid, DACL_SECURITY_INFORMATION, GetTokenInformation,
        PROTECTED_DACL_SECURITY_INFORMATION, PSID, SE_DACL_PRESENT, SE_DACL_PROTECTED,
        SECURITY_DESCRIPTOR, SUB_CONTAINERS_AND_OBJECTS_INHERIT, SetKernelObjectSecurity,
        TOKEN_QUERY, TOKEN_USER, TokenUser, WinLocalSystemSid,
    },
    Storage::FileSystem::FILE_ALL_ACCESS,
    System::Threading::{GetCurrentProcess, OpenProcessToken},
};

use super::succeeded;

/// Aligned for a `TOKEN_USER`, with room for one and the longest security id.
type Buffer = [usize; 32];
const BUFFER_BYTES: u32 = size_of::<Buffer>() as u32;

/// Replaces the list of a file or an empty directory, and stops it inheriting from its parent.
pub fn keep_to_owner(file: &File) -> io::Result<()> {
    let mut user = Buffer::default();
    let mut system = Buffer::default();
    let entries = [own_id(&mut user)?, system_id(&mut system)?].map(|id| EXPLICIT_ACCESS_W {
        grfAccessPermissions: FILE_ALL_ACCESS,
        grfAccessMode: SET_ACCESS,
        grfInheritance: SUB_CONTAINERS_AND_OBJECTS_INHERIT,
        Trustee: TRUSTEE_W {
            TrusteeForm: TRUSTEE_IS_SID,
            ptstrName: id.cast(),
            ..Default::default()
        },
    });

    let mut list = null_mut();
    // SAFETY: there are two entries, and their ids live in buffers that outlast the call.
    status(unsafe { SetEntriesInAclW(2, entries.as_ptr(), null(), &mut list) })?;
    let mut descriptor = SECURITY_DESCRIPTOR {
        Revision: 1,
        Control: SE_DACL_PRESENT | SE_DACL_PROTECTED,
        Dacl: list,
        ..Default::default()
    };

    let handle = file.as_raw_handle();
    let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // The usual `SetSecurityInfo` also updates a directory's children, but there are none yet, and
    // under Wine it adds the parent's entries.
    // SAFETY: the handle is open, and `list` is the allocation just made, freed once after its use.
    unsafe {
        let set = succeeded(SetKernelObjectSecurity(handle, parts, (&raw mut descriptor).cast()));
        LocalFree(list.cast());
        set
    }
}

/// The security id of the node's user. It points into `buffer`.
fn own_id(buffer: &mut Buffer) -> io::Result<PSID> {
    let mut token = null_mut();
    let user = buffer.as_mut_ptr().cast::<TOKEN_USER>();
    // SAFETY: the first call gives a new handle, which nothing else owns. The second writes a
    // `TOKEN_USER` and its id into `buffer`, whose size it is told.
    unsafe {
        succeeded(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let _closes = OwnedHandle::from_raw_handle(token);
        succeeded(GetTokenInformation(token, TokenUser, user.cast(), BUFFER_BYTES, &mut 0))?;
        Ok((*user).User.Sid)
    }
}

/// The security id of the system's own account. It points into `buffer`.
fn system_id(buffer: &mut Buffer) -> io::Result<PSID> {
    let id = buffer.as_mut_ptr().cast();
    let mut size = BUFFER_BYTES;
    // SAFETY: the call writes at most `size` bytes into `buffer`.
    succeeded(unsafe { CreateWellKnownSid(WinLocalSystemSid, null_mut(), id, &mut size) })?;
    Ok(id)
}

/// Reads the result of a system call that returns its error code.
fn status(code: WIN32_ERROR) -> io::Result<()> {
    if code == ERROR_SUCCESS { Ok(()) } else { Err(io::Error::from_raw_os_error(code as i32)) }
}

#[cfg(test)]
pub(super) mod inspection {
    use windows_sys::Win32::Security::{
        ACCESS_ALLOWED_ACE,
        Authorization::{GetSecurityInfo, SE_FILE_OBJECT},
        EqualSid, GetAce,
    };

    use super::*;

    /// Whether the list of `file` names anyone but the node's user and the system.
    pub fn lists_a_stranger(file: &File) -> bool {
        let mut user = Buffer::default();
        let mut system = Buffer::default();
        let known = [own_id(&mut user).unwrap(), system_id(&mut system).unwrap()];
        let mut list = null_mut();
        let mut entry = null_mut();
        let mut descriptor = null_mut();
        // SAFETY: the descriptor that `list` points into is never freed, and each index is in
        // range.
        unsafe {
            status(GetSecurityInfo(
                file.as_raw_handle(),
                SE_FILE_OBJECT,
                DACL_SECURITY_INFORMATION,
                null_mut(),
                null_mut(),
                &mut list,
                null_mut(),
                &mut descriptor,
            ))
            .unwrap();
            (0..(*list).AceCount).any(|index| {
                succeeded(GetAce(list, index.into(), &mut entry)).unwrap();
                let id = (&raw mut (*entry.cast::<ACCESS_ALLOWED_ACE>()).SidStart).cast();
                known.iter().all(|known| EqualSid(*known, id) == 0)
            })
        }
    }
}
