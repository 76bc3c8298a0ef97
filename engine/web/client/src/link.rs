//! The way to the gateway. It is written in JavaScript, in `link.js`, since it is all browser calls.

use wasm_bindgen::prelude::*;

/// What carries a connection's datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// QUIC datagrams, which behave as UDP does.
    WebTransport,
    /// A TCP stream, in which a lost packet holds up all that follows it.
    WebSocket,
}

impl Transport {
    /// `"webtransport"` or `"websocket"`.
    pub fn name(self) -> &'static str {
        match self {
            Transport::WebTransport => "webtransport",
            Transport::WebSocket => "websocket",
        }
    }

    /// The reverse of [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Transport> {
        [Transport::WebTransport, Transport::WebSocket].into_iter().find(|it| it.name() == name)
    }
}

/// Called with each datagram, and with none for a timer or a change of the link's state.
pub type Wake = Closure<dyn Fn(Option<Vec<u8>>)>;

#[wasm_bindgen(module = "/src/link.js")]
extern "C" {
    pub type Link;

    #[wasm_bindgen(constructor, catch)]
    pub fn new(server: &str, only: Option<&str>, wake: &Wake) -> Result<Link, JsValue>;

    #[wasm_bindgen(method, getter)]
    pub fn transport(this: &Link) -> Option<String>;

    #[wasm_bindgen(method, getter, js_name = maxDatagram)]
    pub fn max_datagram(this: &Link) -> Option<usize>;

    #[wasm_bindgen(method, getter)]
    pub fn failure(this: &Link) -> Option<String>;

    #[wasm_bindgen(method, getter, js_name = isFull)]
    pub fn is_full(this: &Link) -> bool;

    #[wasm_bindgen(method, getter, js_name = isHidden)]
    pub fn is_hidden(this: &Link) -> bool;

    #[wasm_bindgen(method, getter, js_name = isLost)]
    pub fn is_lost(this: &Link) -> bool;

    #[wasm_bindgen(method, getter, js_name = isUnloading)]
    pub fn is_unloading(this: &Link) -> bool;

    #[wasm_bindgen(method)]
    pub fn send(this: &Link, datagram: &[u8]);

    #[wasm_bindgen(method, js_name = wakeIn)]
    pub fn wake_in(this: &Link, milliseconds: f64);

    #[wasm_bindgen(method)]
    pub fn close(this: &Link);
}
