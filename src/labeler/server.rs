//! The web page's server. A request names a card by its number, and never names a file.

use std::fmt::Display;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Router, middleware};
use serde::{Deserialize, Serialize};
use serde_json::json;
use towerctl_tower::{Label, Labels};

use crate::{KEY_HORIZON, LabelQueue, REACTION_TIME, SaveOutcome, guard};

/// Two lists of eleven booleans need far less.
const MAX_BODY_BYTES: usize = 1024;
const ASSETS: [(&str, &str, &str); 5] = [
    ("", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("server.js", "text/javascript; charset=utf-8", include_str!("assets/server.js")),
    ("view.js", "text/javascript; charset=utf-8", include_str!("assets/view.js")),
];

type SharedQueue = Arc<Mutex<LabelQueue>>;
type HttpResult = Result<Response, (StatusCode, String)>;

#[derive(Deserialize)]
struct SaveRequest {
    labels: Labels,
    /// What the page shows as saved.
    known: Option<Labels>,
}

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: Arc<str>,
}

impl Server {
    /// Listens on loopback alone. Port 0 takes any that is free.
    pub fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port}: choose another with --port"))?;
        listener.set_nonblocking(true)?;
        let token = format!("{:032x}", rand::random::<u128>()).into();
        Ok(Self { port: listener.local_addr()?.port(), listener, token })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whoever has this address can see the recordings and save labels.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Serves until `stop` completes, and returns the queue's summary.
    pub async fn run(
        self,
        queue: LabelQueue,
        stop: impl Future<Output = ()>,
    ) -> Result<Vec<String>> {
        let queue = Arc::new(Mutex::new(queue));
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        tokio::select! {
            served = axum::serve(listener, routes(self.token, Arc::clone(&queue))) => served?,
            () = stop => {}
        }
        // The lock waits for a save that is under way.
        Ok(queue.lock().unwrap_or_else(PoisonError::into_inner).summary())
    }
}

fn routes(token: Arc<str>, queue: SharedQueue) -> Router {
    let root = format!("/{token}/");
    let mut router = Router::new()
        .route(&format!("/{token}"), get(Redirect::temporary(&root)))
        .route(&format!("{root}start"), get(start))
        .route(&format!("{root}unsaved"), get(unsaved))
        .route(&format!("{root}cards/{{position}}"), get(card).post(save))
        .route(&format!("{root}frames/{{position}}"), get(frame));
    for (name, kind, text) in ASSETS {
        router =
            router.route(&format!("{root}{name}"), get(([(header::CONTENT_TYPE, kind)], text)));
    }
    router
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(token, guard::admit))
        .with_state(queue)
}

async fn start(State(queue): State<SharedQueue>) -> HttpResult {
    let labels = Label::ALL.map(|label| json!({ "name": label.name(), "key": label.key() }));
    with_queue(queue, move |queue| {
        as_json(json!({
            "labels": labels,
            "key_horizon": KEY_HORIZON,
            "reaction_ms": REACTION_TIME.as_millis(),
            "progress": queue.progress(),
        }))
    })
    .await
}

async fn unsaved(State(queue): State<SharedQueue>) -> HttpResult {
    with_queue(queue, |queue| as_json(queue.unsaved())).await
}

async fn card(State(queue): State<SharedQueue>, Path(position): Path<usize>) -> HttpResult {
    with_queue(queue, move |queue| as_json(queue.card(position).or_status(StatusCode::NOT_FOUND)?))
        .await
}

async fn frame(State(queue): State<SharedQueue>, Path(position): Path<usize>) -> HttpResult {
    with_queue(queue, move |queue| {
        let frame = queue.frame(position).or_status(StatusCode::NOT_FOUND)?;
        Ok(([(header::CONTENT_TYPE, "image/png")], frame.to_png()).into_response())
    })
    .await
}

async fn save(
    State(queue): State<SharedQueue>,
    Path(position): Path<usize>,
    body: Bytes,
) -> HttpResult {
    let SaveRequest { labels, known } =
        serde_json::from_slice(&body).or_status(StatusCode::BAD_REQUEST)?;
    with_queue(queue, move |queue| {
        queue.dealt(position).or_status(StatusCode::NOT_FOUND)?;
        match queue.save(position, labels, known).or_status(StatusCode::INTERNAL_SERVER_ERROR)? {
            SaveOutcome::Saved => as_json(json!({ "progress": queue.progress() })),
            SaveOutcome::Conflict(stored) => {
                let body = as_json(json!({ "progress": queue.progress(), "conflict": stored }))?;
                Ok((StatusCode::CONFLICT, body).into_response())
            }
        }
    })
    .await
}

/// The queue waits for disks and for the classifier, so it works off the server's thread.
async fn with_queue(
    queue: SharedQueue,
    work: impl FnOnce(&mut LabelQueue) -> HttpResult + Send + 'static,
) -> HttpResult {
    let locked = move || work(&mut queue.lock().unwrap_or_else(PoisonError::into_inner));
    tokio::task::spawn_blocking(locked).await.or_status(StatusCode::INTERNAL_SERVER_ERROR)?
}

fn as_json(value: impl Serialize) -> HttpResult {
    let body = serde_json::to_vec(&value).or_status(StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

trait OrStatus<T> {
    /// The error's text becomes the body, which the page shows.
    fn or_status(self, status: StatusCode) -> Result<T, (StatusCode, String)>;
}

impl<T, Cause: Display> OrStatus<T> for Result<T, Cause> {
    fn or_status(self, status: StatusCode) -> Result<T, (StatusCode, String)> {
        self.map_err(|cause| (status, format!("{cause:#}")))
    }
}
