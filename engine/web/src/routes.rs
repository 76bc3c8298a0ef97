//! What each HTTP request is answered with.

use std::net::{IpAddr, SocketAddr};
use std::ops::{Bound, Range};

use bytes::Bytes;
use headers::{ETag, HeaderMapExt, IfNoneMatch, IfRange};
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::uri::Authority;
use http::{Method, StatusCode};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::description::{Arrival, describe};
use crate::files::{Body, Found};
use crate::shared::{SESSION_PATH, Shared};

pub type Request = http::Request<hyper::body::Incoming>;
pub type Response = http::Response<Body>;

/// `peer` and `local` are the two ends of the connection.
pub async fn answer(
    shared: &Shared,
    request: &Request,
    (peer, local): (SocketAddr, IpAddr),
) -> Response {
    let (headers, path) = (request.headers(), request.uri().path());
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(host) = host else {
        return text(StatusCode::BAD_REQUEST, "the request names no host");
    };
    let origin = headers.get(header::ORIGIN);
    let allowed = origin.filter(|origin| shared.site.origins.allow(origin, &host));
    // Only a program leaves the origin out of a request for a WebSocket.
    let may_ask = allowed.is_some()
        || if path == SESSION_PATH { origin.is_none() } else { shared.site.origins.know(&host) };
    let mut response = if !may_ask {
        shared.refuse_origin(origin);
        text(StatusCode::FORBIDDEN, "this site is not among the server's web.origins")
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        let response = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are answered");
        with(response, header::ALLOW, "GET, HEAD")
    } else if path == SESSION_PATH {
        create_response_with_body(request, || Body::Memory(Bytes::new()))
            .unwrap_or_else(|_| text(StatusCode::BAD_REQUEST, "this is a WebSocket's address"))
    } else if path == "/drumfire.json" {
        let is_proxied = shared.site.proxies.carried(peer.ip(), headers);
        shared.site.origins.note_own(&host);
        let json = describe(shared, &Arrival { host: &host, local, is_proxied });
        let response = typed(Body::Memory(json.into()), "application/json");
        with(response, header::CACHE_CONTROL, "no-store")
    } else {
        file(shared, request).await
    };
    if let Some(origin) = allowed {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    }
    with(with(response, header::VARY, "Origin"), header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

async fn file(shared: &Shared, request: &Request) -> Response {
    let path = request.uri().path();
    match shared.site.files.find(path).await {
        Found::Nothing => text(StatusCode::NOT_FOUND, "there is no such file"),
        Found::Unreadable => text(StatusCode::SERVICE_UNAVAILABLE, "the file cannot be read now"),
        Found::Directory => {
            let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
            let response = text(StatusCode::TEMPORARY_REDIRECT, "this is a directory");
            with(response, header::LOCATION, format!("{path}/{query}"))
        }
        Found::File { body, content_type, version } => {
            let tag = format!("\"{version}\"").parse().expect("a version is a valid tag");
            let mut response = part_of(typed(body, content_type), &tag, request.headers()).await;
            response.headers_mut().typed_insert(tag);
            with(with(response, header::ACCEPT_RANGES, "bytes"), header::CACHE_CONTROL, "no-cache")
        }
    }
}

/// Leaves of a whole file what the request's conditions and range ask for, by RFC 9110.
async fn part_of(mut response: Response, tag: &ETag, headers: &HeaderMap) -> Response {
    if headers
        .typed_get::<IfNoneMatch>()
        .is_some_and(|condition| !condition.precondition_passes(tag))
    {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::Memory(Bytes::new());
        return response;
    }
    let is_outdated = headers
        .typed_get::<IfRange>()
        .is_some_and(|condition| condition.is_modified(Some(tag), None));
    let length = response.body().len();
    let Some(range) =
        headers.typed_get().filter(|_| !is_outdated).and_then(|asked| one_range(&asked, length))
    else {
        return response;
    };
    if range.is_empty() {
        let response = text(StatusCode::RANGE_NOT_SATISFIABLE, "the file is shorter than that");
        return with(response, header::CONTENT_RANGE, format!("bytes */{length}"));
    }
    if response.body_mut().narrow(&range).await.is_err() {
        return text(StatusCode::SERVICE_UNAVAILABLE, "the file cannot be read now");
    }
    *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    let sent = format!("bytes {}-{}/{length}", range.start, range.end - 1);
    with(response, header::CONTENT_RANGE, sent)
}

/// `None` for several ranges or a senseless one, which get the whole file.
fn one_range(asked: &headers::Range, length: u64) -> Option<Range<u64>> {
    match asked.satisfiable_ranges(length).collect::<Vec<_>>()[..] {
        [(Bound::Included(start), Bound::Unbounded)] => Some(start..length),
        [(Bound::Included(start), Bound::Included(last))] if start <= last => {
            Some(start..last.saturating_add(1).min(length))
        }
        _ => None,
    }
}

pub fn text(status: StatusCode, words: &str) -> Response {
    let body = Body::Memory(format!("{words}\n").into());
    let mut response = typed(body, "text/plain; charset=utf-8");
    *response.status_mut() = status;
    response
}

fn typed(body: Body, content_type: impl TryInto<HeaderValue>) -> Response {
    with(Response::new(body), header::CONTENT_TYPE, content_type)
}

fn with(mut response: Response, name: HeaderName, value: impl TryInto<HeaderValue>) -> Response {
    response.headers_mut().extend(value.try_into().ok().map(|value| (name, value)));
    response
}
