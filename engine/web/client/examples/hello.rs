//! A Rust game in a page: it greets `drumfire serve --game echo`, and puts the answer in the title.
//!
//!     cargo web-client --example hello

use drumfire_browser::{Channel, Client, Config, Event};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setInterval)]
    fn set_interval(tick: &JsValue, milliseconds: u32);

    #[wasm_bindgen(js_namespace = Reflect, js_name = set)]
    fn set_property(object: &JsValue, name: &str, value: &str);

    #[wasm_bindgen(thread_local_v2, js_name = document)]
    static DOCUMENT: JsValue;
}

fn main() {
    let mut client = Client::begin_connect("/", Config::default()).expect("the settings work");
    let tick = Closure::<dyn FnMut()>::new(move || {
        for event in &client.poll() {
            match event {
                Event::Connected { .. } => _ = client.send(Channel::ORDERED, b"hello from Rust"),
                Event::Message { data, .. } => show(&String::from_utf8_lossy(data)),
                Event::Disconnected { reason, .. } => show(&reason.to_string()),
                _ => {}
            }
        }
        client.flush();
    });
    set_interval(&tick.into_js_value(), 33);
}

fn show(text: &str) {
    DOCUMENT.with(|document| set_property(document, "title", text));
}
