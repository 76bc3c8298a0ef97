//! The WebAssembly module inside the npm package. It only translates: JavaScript's values into the
//! calls of `drumfire-browser`, and events back. `js/types.ts` describes the values.

#[macro_use]
mod output;
mod events;
mod input;
mod options;
mod session;
