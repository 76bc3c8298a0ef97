//! What lies behind decryption: authentic datagrams, sends and time steps into real connections.
//!
//! The peer either obeys nothing, or is honest on a scripted link. Budgets must hold and return to
//! zero, and each delivery mode must keep its promise.

#![no_main]

use drumfire_fuzz::{Script, forged, honest};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = &mut Script(input);
    if script.flag() { honest::run(script) } else { forged::run(script) }
});
