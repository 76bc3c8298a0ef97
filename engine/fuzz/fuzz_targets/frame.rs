//! The Ethernet, IP and UDP headers that the AF_XDP back end reads from the wire.
//! What is accepted must read the same when it is written again.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    drumfire_udp::check_frame(input);
    // Chance rarely gets an IPv4 header's checksum right, so that is tried too.
    let mut frame = input.to_vec();
    if let Some(header) = frame.get_mut(14..34) {
        header[10..12].fill(0);
        let words = header.chunks(2).map(|pair| u32::from(u16::from_be_bytes([pair[0], pair[1]])));
        let checksum = !((words.sum::<u32>() % 0xffff) as u16);
        header[10..12].copy_from_slice(&checksum.to_be_bytes());
        drumfire_udp::check_frame(&frame);
    }
});
