//! Checks what C passes in, and names the argument at fault.

use std::ffi::{CStr, OsString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::ptr;
use std::str::FromStr;

use drumfire::{Channel, Message};

use crate::status::Failure;

pub fn required<T>(name: &str, pointer: Option<T>) -> Result<T, Failure> {
    pointer.ok_or_else(|| Failure::argument(format_args!("{name} is null")))
}

/// Writes a call's result where the caller asked for it.
pub fn put<T>(name: &str, out: Option<&mut MaybeUninit<T>>, value: T) -> Result<(), Failure> {
    required(name, out)?.write(value);
    Ok(())
}

/// Where a new handle goes. It is null until the call has worked.
pub fn new_handle<'a, T>(
    name: &str,
    out: Option<&'a mut MaybeUninit<*mut T>>,
) -> Result<&'a mut *mut T, Failure> {
    Ok(required(name, out)?.write(ptr::null_mut()))
}

/// Where an array is lent to C. It is empty until the call has worked.
pub struct Loan<'a, T> {
    start: &'a mut *const T,
    count: &'a mut usize,
}

impl<'a, T> Loan<'a, T> {
    pub fn new(
        name: &str,
        start: Option<&'a mut MaybeUninit<*const T>>,
        count: Option<&'a mut MaybeUninit<usize>>,
    ) -> Result<Loan<'a, T>, Failure> {
        // Both are cleared before either is checked, so that a failed call leaves neither unset.
        let start = start.map(|start| start.write(ptr::null()));
        let count = count.map(|count| count.write(0));
        Ok(Loan { start: required(name, start)?, count: required("count", count)? })
    }

    pub fn lend(self, items: &[T]) {
        *self.start = items.as_ptr();
        *self.count = items.len();
    }
}

/// # Safety
/// `pointer` is null, or leads to a zero byte through memory that does not change during the call.
pub unsafe fn string<'a>(name: &str, pointer: *const c_char) -> Result<&'a str, Failure> {
    let pointer = required(name, Some(pointer).filter(|pointer| !pointer.is_null()))?;
    // SAFETY: it is not null, and the caller vouches for the rest.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|_| Failure::argument(format_args!("{name} is not UTF-8")))
}

/// Like [`string`], for what the system gave the program, which need not be UTF-8.
///
/// # Safety
/// As for [`string`].
pub unsafe fn os_string(name: &str, pointer: *const c_char) -> Result<OsString, Failure> {
    let pointer = required(name, Some(pointer).filter(|pointer| !pointer.is_null()))?;
    // SAFETY: it is not null, and the caller vouches for the rest.
    let text = unsafe { CStr::from_ptr(pointer) };
    #[cfg(unix)]
    return Ok(std::os::unix::ffi::OsStringExt::from_vec(text.to_bytes().into()));
    #[cfg(not(unix))]
    Ok(text.to_string_lossy().into_owned().into())
}

/// # Safety
/// `pointer` is null, or leads to `count` items that do not change during the call.
pub unsafe fn array<'a, T>(
    name: &str,
    pointer: *const T,
    count: usize,
) -> Result<&'a [T], Failure> {
    if count == 0 {
        return Ok(&[]);
    }
    let pointer = required(name, Some(pointer).filter(|pointer| !pointer.is_null()))?;
    // This is how a negative length arrives.
    if count > isize::MAX as usize / size_of::<T>() || !pointer.is_aligned() {
        return Err(Failure::argument(format_args!(
            "{name} is misaligned or of an impossible size"
        )));
    }
    // SAFETY: it is not null, aligned and of a possible size, and the caller vouches for the rest.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, Failure> {
    text.parse().map_err(Failure::argument)
}

/// Numbers cross in 32 bits, so that one which is too large is refused and not cut short by C.
pub fn narrow<T: TryFrom<i64>>(name: &str, number: impl Into<i64>) -> Result<T, Failure> {
    let number = number.into();
    T::try_from(number)
        .map_err(|_| Failure::argument(format_args!("{name} {number} is out of range")))
}

pub fn channel(id: u32) -> Result<Channel, Failure> {
    Channel::from_id(narrow("channel", id)?)
        .ok_or_else(|| Failure::argument(format_args!("channel {id} is out of range")))
}

/// A receipt of 0 asks for none.
pub fn message(id: u32, key: u32, receipt: u64, data: &[u8]) -> Result<Message<'_>, Failure> {
    let message = Message::new(channel(id)?, data).key(key);
    Ok(if receipt == 0 { message } else { message.receipt(receipt) })
}
