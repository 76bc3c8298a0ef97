//! Who may open a file. Windows has no modes, and a new file takes its folder's list, which outside
//! a user's profile usually lets every user read it.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    GENERIC_READ, GENERIC_WRITE, INVALID_HANDLE_VALUE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, DACL_SECURITY_INFORMATION, GetAce, GetSecurityDescriptorDacl,
    GetTokenInformation, IsWellKnownSid, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
    WinAuthenticatedUserSid, WinBuiltinUsersSid, WinWorldSid,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_DATA,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::check;

const ACCESS_ALLOWED_ACE_TYPE: u8 = 0;

/// A security descriptor that holds only a list of who may do what.
#[derive(Debug)]
pub struct AccessList(Allocation);

/// Memory that the system allocated for us.
#[derive(Debug)]
struct Allocation(*mut c_void);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from a call that says to free it so, and nothing else owns it.
        unsafe { LocalFree(self.0) };
    }
}

impl AccessList {
    /// For this process's user, the system and administrators, with nothing from the folder.
    pub fn private() -> io::Result<AccessList> {
        let text = format!("D:P(A;;FA;;;{})(A;;FA;;;SY)(A;;FA;;;BA)\0", current_user()?);
        let (text, mut descriptor) = (text.encode_utf16().collect::<Vec<_>>(), null_mut());
        // SAFETY: the text ends with a zero, and the size may be null.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor,
                null_mut(),
            )
        })?;
        Ok(AccessList(Allocation(descriptor)))
    }

    pub fn of(file: &File) -> io::Result<AccessList> {
        let (file, what, mut descriptor) =
            (file.as_raw_handle(), DACL_SECURITY_INFORMATION, null_mut());
        let (sid, list) = (null_mut(), null_mut());
        // SAFETY: the file is open, and the parts may be null when the descriptor is not.
        let error = unsafe {
            GetSecurityInfo(file, SE_FILE_OBJECT, what, sid, sid, list, list, &mut descriptor)
        };
        match error {
            0 => Ok(AccessList(Allocation(descriptor))),
            _ => Err(io::Error::from_raw_os_error(error as i32)),
        }
    }

    /// Whether it grants reading to one of the groups that every user is in.
    pub fn lets_everyone_read(&self) -> bool {
        let (mut present, mut list, mut defaulted) = (0, null_mut(), 0);
        // SAFETY: the descriptor is valid, and `list` is used only while it lives.
        unsafe { GetSecurityDescriptorDacl(self.0.0, &mut present, &mut list, &mut defaulted) };
        // Having no list, as on FAT, allows everything.
        if list.is_null() {
            return true;
        }
        let mut entries = (0..).map_while(|index| {
            let mut entry = null_mut();
            // SAFETY: the list is valid, and an index past its end only fails.
            (unsafe { GetAce(list, index, &mut entry) } != 0).then_some(entry)
        });
        let groups = [WinWorldSid, WinAuthenticatedUserSid, WinBuiltinUsersSid];
        // SAFETY: every entry begins with a header, whose type says that a mask and a SID follow.
        entries.any(|entry| unsafe {
            let allowed = entry.cast::<ACCESS_ALLOWED_ACE>();
            let is = |group| IsWellKnownSid((&raw mut (*allowed).SidStart).cast(), group) != 0;
            (*entry.cast::<ACE_HEADER>()).AceType == ACCESS_ALLOWED_ACE_TYPE
                && (*allowed).Mask & FILE_READ_DATA != 0
                && groups.into_iter().any(is)
        })
    }

    /// Creates a file that has this list from its first moment. It neither replaces one nor follows
    /// a link.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let path = std::path::absolute(path)?;
        let name: Vec<_> = path.as_os_str().encode_wide().chain([0]).collect();
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0.0,
            bInheritHandle: 0,
        };
        // SAFETY: the name ends with a zero, and it and the descriptor outlive the call.
        let handle = unsafe {
            CreateFileW(
                name.as_ptr(),
                GENERIC_READ | GENERIC_WRITE,
                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                &attributes,
                CREATE_NEW,
                FILE_ATTRIBUTE_NORMAL | FILE_FLAG_OPEN_REPARSE_POINT,
                null_mut(),
            )
        };
        check((handle != INVALID_HANDLE_VALUE).into())?;
        // SAFETY: the handle is open, and nothing else owns it.
        Ok(unsafe { File::from_raw_handle(handle) })
    }
}

/// The SID of this process's user, as text.
fn current_user() -> io::Result<String> {
    let mut token = null_mut();
    // SAFETY: the process handle is a constant, and after a success the token is ours to close.
    let token = unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        OwnedHandle::from_raw_handle(token)
    };
    // Aligned for a TOKEN_USER, and with room for the longest SID after it, which has 68 bytes.
    let mut buffer = [0u64; 16];
    let (size, mut used, mut text) = (size_of_val(&buffer) as u32, 0, null_mut());
    let user = buffer.as_mut_ptr().cast::<TOKEN_USER>();
    // SAFETY: the buffer has the size stated. Once filled, it begins with a TOKEN_USER that points
    // into it. The text ends with a zero, and is freed after it has been copied.
    unsafe {
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, user.cast(), size, &mut used))?;
        check(ConvertSidToStringSidW((*user).User.Sid, &mut text))?;
        let _text = Allocation(text.cast());
        let len = (0..).take_while(|at| *text.add(*at) != 0).count();
        Ok(String::from_utf16_lossy(std::slice::from_raw_parts(text, len)))
    }
}
