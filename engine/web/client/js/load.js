import init from "./wasm/drumfire.js";

/** @type {Promise<unknown> | undefined} */
let loading;

/**
 * Loads the WebAssembly module, once. Connecting does so by itself, from beside the package's
 * scripts: call this first to load it early, or from elsewhere.
 * @param {string | URL | Response | BufferSource | WebAssembly.Module} [source]
 * @returns {Promise<void>}
 */
export async function load(source) {
  loading ??= init(source === undefined ? undefined : { module_or_path: source }).catch(
    (/** @type {unknown} */ error) => {
      loading = undefined;
      throw error;
    },
  );
  await loading;
}
