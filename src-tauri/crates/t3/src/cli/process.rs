//! Which program a process of this user's runs.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use rustix::process::{Pid, geteuid, test_kill_process};

/// Gives nothing if the process is another user's, or if another user owns its program.
pub fn own_executable(pid: Pid) -> Option<PathBuf> {
    test_kill_process(pid).ok()?;
    let executable = executable(pid)?;
    let owner = fs::metadata(&executable).ok()?.uid();
    // A program that was installed for everyone belongs to root.
    (owner == geteuid().as_raw() || owner == 0).then_some(executable)
}

#[cfg(target_os = "linux")]
fn executable(pid: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "rustix does not wrap proc_pidpath")]
fn executable(pid: Pid) -> Option<PathBuf> {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    const SIZE: usize = libc::PROC_PIDPATHINFO_MAXSIZE as usize;
    let mut path = [0_u8; SIZE];
    // SAFETY: the buffer is live for the call, and as long as the size that is given.
    let length =
        unsafe { libc::proc_pidpath(pid.as_raw_nonzero().get(), path.as_mut_ptr().cast(), SIZE as u32) };
    let length = usize::try_from(length).ok().filter(|&length| length > 0)?;
    Some(OsStr::from_bytes(path.get(..length)?).into())
}
