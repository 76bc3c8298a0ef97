//! The WebAssembly module inside the npm package. It only translates: JavaScript's values into the
//! calls of `drumfire-browser`, and events back. `js/types.ts` describes what it reads. The types
//! of what it returns are generated from `values` and `events`.

#[macro_use]
mod output;
mod events;
mod input;
mod options;
mod session;
#[cfg(test)]
mod typescript;
mod values;
