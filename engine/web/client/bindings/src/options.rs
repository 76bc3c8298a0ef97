//! Reads the objects that a game passes: options, requests for a room, and queries.

use std::fmt::Display;
use std::str::FromStr;

use drumfire_browser::rooms::{Query, Request};
use drumfire_browser::{Channel, ChannelSpec, Config, Delivery, Gateway, Transport};
use wasm_bindgen::JsValue;

use crate::input::{Input, Thrown, type_error};

/// Replaces a builder with what one of its methods returns.
fn change<T: Clone>(builder: &mut T, with: impl FnOnce(T) -> Thrown<T>) -> Thrown<()> {
    *builder = with(builder.clone())?;
    Ok(())
}

fn parse<T: FromStr<Err: Display>>(input: &Input<'_>) -> Thrown<T> {
    input.text()?.trim().parse().map_err(type_error)
}

pub fn connection(server: JsValue, options: JsValue) -> Thrown<(Gateway, Config)> {
    let mut gateway = Gateway::from(Input("server", server).text()?);
    let mut config = Config::default();
    Input("options", options).fields(|field| match field.0 {
        "transport" => {
            let transports = [Transport::WebTransport, Transport::WebSocket];
            let transport = field.one_of(&transports.map(|choice| (choice.name(), choice)))?;
            change(&mut gateway, |gateway| Ok(gateway.only(transport)))
        }
        "certificateHashes" => {
            let hashes = field.items()?.iter().map(Input::text).collect::<Thrown<Vec<_>>>()?;
            change(&mut gateway, |gateway| Ok(gateway.with_certificate_hashes(hashes)))
        }
        "ticket" => change(&mut config, |config| Ok(config.with_pass(parse(&field)?))),
        "serverKey" => change(&mut config, |config| Ok(config.with_pinned_key(parse(&field)?))),
        "joinData" => change(&mut config, |config| Ok(config.with_join_data(&field.bytes()?))),
        "settings" => {
            field.fields(|setting| config.set(setting.0, setting.text()?).map_err(type_error))
        }
        "channels" => field.items()?.iter().try_for_each(|item| {
            let (channel, spec) = channel_spec(item)?;
            change(&mut config, |config| Ok(config.with_channel(channel, spec)))
        }),
        _ => Err(field.unknown()),
    })?;
    Ok((gateway, config))
}

fn channel_spec(input: &Input<'_>) -> Thrown<(Channel, ChannelSpec)> {
    let required = |name| js_sys::Reflect::get(&input.1, &JsValue::from_str(name));
    let channel = Input("channel", required("channel")?).channel()?;
    let mut spec = ChannelSpec::new(Input("delivery", required("delivery")?).one_of(&[
        ("unreliable", Delivery::Unreliable),
        ("sequenced", Delivery::Sequenced),
        ("reliable", Delivery::Reliable),
        ("ordered", Delivery::ReliableOrdered),
        ("latest", Delivery::ReliableLatest),
    ])?);
    input.fields(|field| {
        change(&mut spec, |spec| match field.0 {
            "channel" | "delivery" => Ok(spec),
            "priority" => Ok(spec.priority(field.whole()?)),
            "weight" => Ok(spec.weight(field.whole()?)),
            "budget" => Ok(spec.budget(field.whole()?)),
            "expiry" => Ok(spec.expiry(field.milliseconds()?)),
            _ => Err(field.unknown()),
        })
    })?;
    Ok((channel, spec))
}

pub fn request(request: JsValue) -> Thrown<Request> {
    let input = Input("request", request);
    let (mut rooms, mut details) = (Vec::new(), Vec::new());
    input.fields(|field| {
        let when_true = |request| field.flag().map(|flag| flag.then_some(request));
        rooms.extend(match field.0 {
            "name" => Some(Request::new(&field.text()?)),
            "create" => Some(Request::create(&field.text()?)),
            "existing" => Some(Request::existing(&field.text()?)),
            "code" => Some(Request::by_code(&field.text()?)),
            "returning" => Some(Request::returning(parse(&field)?)),
            "quick" => when_true(Request::quick())?,
            "private" => when_true(Request::private())?,
            "lobby" => when_true(Request::lobby())?,
            name => {
                details.push((name.to_owned(), field.1.clone()));
                None
            }
        });
        Ok(())
    })?;
    if rooms.len() > 1 {
        return Err(input.must_be("for one room, in one way"));
    }
    let mut request = rooms.pop().unwrap_or_else(|| Request::new(""));
    for (name, value) in details {
        let field = Input(&name, value);
        request = match field.0 {
            "profile" => request.with_profile(&field.bytes()?),
            "capacity" => request.with_capacity(field.whole()?),
            "hold" => request.with_hold(field.milliseconds()?),
            "linger" => request.with_linger(field.milliseconds()?),
            "listed" if field.flag()? => request.listed(),
            "listed" => request,
            "properties" => with_properties(request, &field, Request::with_property)?,
            _ => return Err(field.unknown()),
        };
    }
    Ok(request)
}

pub fn query(input: JsValue) -> Thrown<Query> {
    let mut query = Query::new();
    Input("query", input).fields(|field| {
        change(&mut query, |query| match field.0 {
            "open" if field.flag()? => Ok(query.open()),
            "open" => Ok(query),
            "limit" => Ok(query.with_limit(field.whole()?)),
            "after" => Ok(query.after(field.whole()?)),
            "properties" => with_properties(query, &field, Query::with_property),
            _ => Err(field.unknown()),
        })
    })?;
    Ok(query)
}

fn with_properties<T: Clone>(
    mut builder: T,
    properties: &Input<'_>,
    add: fn(T, &str, &[u8]) -> T,
) -> Thrown<T> {
    properties.fields(|field| {
        change(&mut builder, |builder| Ok(add(builder, field.0, &field.bytes()?)))
    })?;
    Ok(builder)
}
