//! The grain of timeouts, and the processor time used.

use std::time::Duration;

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Media::{TIMERR_NOERROR, timeBeginPeriod, timeEndPeriod};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThread, GetProcessTimes, GetThreadTimes,
};

const PERIOD_MS: u32 = 1;

/// While one exists, the process's waits end to the millisecond. By default they end on a tick of
/// 15.6 ms, which is too coarse for pacing and for delayed acknowledgements.
#[derive(Debug)]
pub struct FineTimers {
    granted: bool,
}

impl FineTimers {
    pub fn request() -> FineTimers {
        // SAFETY: the call takes only a number.
        FineTimers { granted: unsafe { timeBeginPeriod(PERIOD_MS) } == TIMERR_NOERROR }
    }
}

impl Drop for FineTimers {
    fn drop(&mut self) {
        if self.granted {
            // SAFETY: the call takes only a number.
            unsafe { timeEndPeriod(PERIOD_MS) };
        }
    }
}

/// User and system time over all threads, in steps of 15.6 ms.
pub fn process_cpu_time() -> Duration {
    let [mut created, mut ended, mut system, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is a constant for this process, and each pointer is to a FILETIME.
    unsafe {
        GetProcessTimes(GetCurrentProcess(), &mut created, &mut ended, &mut system, &mut user)
    };
    duration(system) + duration(user)
}

/// The same for the calling thread.
pub fn thread_cpu_time() -> Duration {
    let [mut created, mut ended, mut system, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is a constant for this thread, and each pointer is to a FILETIME.
    unsafe { GetThreadTimes(GetCurrentThread(), &mut created, &mut ended, &mut system, &mut user) };
    duration(system) + duration(user)
}

fn duration(time: FILETIME) -> Duration {
    Duration::from_nanos(
        (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) * 100,
    )
}
