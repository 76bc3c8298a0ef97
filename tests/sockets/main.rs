//! The library on real sockets and threads.
