//! Keeping out the machine's other users, and other sites that are open in the same browser.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

const RESPONSE_HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The token is the first part of every path. A cookie would go to every port of localhost.
pub(crate) async fn admit(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let offered = request.uri().path().split('/').nth(1).unwrap_or_default();
    let mut response = if !is_local(request.headers()) {
        (StatusCode::FORBIDDEN, "The labeler only answers its own page, on localhost.")
            .into_response()
    } else if bool::from(offered.as_bytes().ct_eq(token.as_bytes())) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "Open the whole address that `towerctl label` printed.")
            .into_response()
    };
    let headers = RESPONSE_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

/// Any port will do, as the near end of an SSH tunnel can differ from ours.
fn is_local(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        ["localhost", "127.0.0.1", "[::1]"].contains(&host.host())
            && headers.get(header::ORIGIN).is_none_or(|origin| *origin == *format!("http://{host}"))
    })
}
