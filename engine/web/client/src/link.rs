//! The way to the gateway. It is written in JavaScript, in `link.js`, since it is all browser calls.

use drumfire_proto::ConfigError;
use drumfire_proto::config::unusable;
use wasm_bindgen::prelude::*;

/// Where a server's gateway is: `"https://host:port"`, or `"/"` for the page's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gateway {
    url: String,
    only: Option<Transport>,
    certificate_hashes: Vec<String>,
}

impl Gateway {
    /// Uses this transport alone, in place of WebTransport with WebSocket to fall back on.
    pub fn only(self, transport: Transport) -> Gateway {
        Gateway { only: Some(transport), ..self }
    }

    /// Takes the hashes of the gateway's own certificates from the game, and does not ask the gateway.
    /// A page over HTTPS can then reach one that has no certificate files, by WebTransport on the port
    /// of its address.
    pub fn with_certificate_hashes(self, hashes: impl IntoIterator<Item: Into<String>>) -> Gateway {
        Gateway { certificate_hashes: hashes.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn dial(self, wake: &Wake) -> Result<Link, ConfigError> {
        let Gateway { url, only, certificate_hashes } = self;
        let is_sha256 =
            |hash: &str| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        if let Some(hash) = certificate_hashes.iter().find(|hash| !is_sha256(hash)) {
            let fault = format!("must each be 64 hexadecimal digits; not {hash:?}");
            return Err(unusable("certificate hashes", fault));
        }
        Link::new(&url, only.map(Transport::name), &certificate_hashes.join(","), wake).map_err(
            |_| unusable("server", format!("must begin with https://, http:// or /; not {url:?}")),
        )
    }
}

impl<T: AsRef<str>> From<T> for Gateway {
    fn from(url: T) -> Gateway {
        Gateway { url: url.as_ref().into(), only: None, certificate_hashes: Vec::new() }
    }
}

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
        [Transport::WebTransport, Transport::WebSocket]
            .into_iter()
            .find(|transport| transport.name() == name)
    }
}

/// Called with each datagram, and with none for a timer or a change of the link's state.
pub type Wake = Closure<dyn Fn(Option<Vec<u8>>)>;

#[wasm_bindgen(module = "/src/link.js")]
extern "C" {
    pub type Link;

    #[wasm_bindgen(constructor, catch)]
    fn new(server: &str, only: Option<&str>, hashes: &str, wake: &Wake) -> Result<Link, JsValue>;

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
