//! A multi-core UDP game server engine under a plain tick loop.
