//! The gRPC server of one game, on a thread of its own, so that the connection is tended however
//! long a call is held.

use std::convert::Infallible;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{future, io, thread};

use futures_util::stream;
use tokio::sync::oneshot;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{Grpc, UnaryService};
use tonic::{Request, Response, Status, body::Body, transport::Server};
use tonic_prost::ProstCodec;

use super::gate::Gate;
use super::wire::{Dialect, Message};

/// One call, and the farewell of a game that quits while it waits.
const CALLS_AT_ONCE: u32 = 2;

pub struct GrpcServer {
    port: u16,
    calls: Receiver<Incoming>,
    /// The server ends when this is dropped.
    _alive: oneshot::Sender<Infallible>,
}

pub struct Call {
    pub dialect: Dialect,
    pub message: Message,
    /// The game waits for it without a deadline.
    pub reply: oneshot::Sender<Message>,
}

/// A call, or what was wrong with one.
type Incoming = Result<Call, String>;

impl GrpcServer {
    pub fn open() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, calls) = mpsc::channel();
        let (alive, dropped) = oneshot::channel();
        let (port_sender, port) = mpsc::channel();
        let run = async move {
            let gate = match Gate::open().await {
                Ok(gate) => gate,
                Err(error) => return drop(port_sender.send(Err(error))),
            };
            port_sender.send(Ok(gate.port())).ok();
            tokio::spawn(serve(gate, sender));
            dropped.await.ok();
        };
        thread::Builder::new().name("game link".into()).spawn(move || runtime.block_on(run))?;
        Ok(Self { port: port.recv().map_err(io::Error::other)??, calls, _alive: alive })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Reports a disconnection once the game's one connection has ended.
    pub fn listen(&self, limit: Duration) -> Result<Incoming, RecvTimeoutError> {
        self.calls.recv_timeout(limit)
    }
}

/// Hands the connection to a task of its own, which then holds the only senders.
async fn serve(gate: Gate, calls: Sender<Incoming>) -> Result<(), tonic::transport::Error> {
    let connection = stream::once(gate.admit(rustix::process::geteuid().as_raw()));
    let server = Server::builder().max_concurrent_streams(CALLS_AT_ONCE);
    server.serve_with_incoming(Router(calls), connection).await
}

#[derive(Clone)]
struct Router(Sender<Incoming>);

impl Service<http::Request<Body>> for Router {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let calls = self.0.clone();
        let method = request.uri().path();
        let Some(dialect) = [Dialect::V4, Dialect::V3].into_iter().find(|it| it.method() == method)
        else {
            calls.send(Err(format!("it called {method}, which is not ML-Agents"))).ok();
            return Box::pin(future::ready(Ok(Status::unimplemented(method).into_http())));
        };
        Box::pin(async move {
            let exchange = Exchange { dialect, calls: calls.clone() };
            let response = Grpc::new(ProstCodec::default()).unary(exchange, request).await;
            if let Some(refusal) = Status::from_header_map(response.headers()) {
                calls.send(Err(refusal.message().to_owned())).ok();
            }
            Ok(response)
        })
    }
}

struct Exchange {
    dialect: Dialect,
    calls: Sender<Incoming>,
}

impl UnaryService<Message> for Exchange {
    type Response = Message;
    type Future = BoxFuture<Response<Message>, Status>;

    fn call(&mut self, request: Request<Message>) -> Self::Future {
        let (reply, replied) = oneshot::channel();
        let call = Call { dialect: self.dialect, message: request.into_inner(), reply };
        self.calls.send(Ok(call)).ok();
        Box::pin(async { Ok(Response::new(replied.await.unwrap_or_else(|_| Message::close()))) })
    }
}
