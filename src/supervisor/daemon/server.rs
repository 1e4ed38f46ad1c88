//! The socket and the signals. Each client has a task of its own, so a stalled one blocks nobody.

use std::{sync::mpsc::Sender, time::Duration};

use anyhow::Result;
use futures_util::{SinkExt, StreamExt};
use serde::de::IgnoredAny;
use signal_hook::consts::SIGXFSZ;
use tokio::{
    net::{UnixListener, UnixStream},
    runtime::Runtime,
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
};
use tokio_util::codec::{Framed, LinesCodec, LinesCodecError};

use super::{Message, requests::encode};
use crate::{
    PROTOCOL,
    protocol::{Envelope, MAX_REQUEST_BYTES, Request},
    socket,
};

/// A client that does not take its reply for this long is dropped, and the reply's memory with it.
const SEND_LIMIT: Duration = Duration::from_secs(60);

pub struct Server {
    runtime: Runtime,
    listener: UnixListener,
    terminate: Signal,
    interrupt: Signal,
}

impl Server {
    pub fn new(listener: std::os::unix::net::UnixListener) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _context = runtime.enter();
        listener.set_nonblocking(true)?;
        // Once caught, this no longer kills, and a file size limit is just a failed write.
        drop(signal(SignalKind::from_raw(SIGXFSZ))?);
        Ok(Self {
            listener: UnixListener::from_std(listener)?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            runtime,
        })
    }

    pub fn spawn(self, mailbox: Sender<Message>) {
        let Self { runtime, listener, mut terminate, mut interrupt } = self;
        let accept = async move {
            loop {
                let accepted = tokio::select! {
                    accepted = listener.accept() => Some(accepted),
                    _ = terminate.recv() => None,
                    _ = interrupt.recv() => None,
                };
                match accepted {
                    None => drop(mailbox.send(Message::Shutdown)),
                    Some(Ok((stream, _))) => drop(tokio::spawn(serve(stream, mailbox.clone()))),
                    // Out of descriptors, until a client leaves.
                    Some(Err(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        };
        std::thread::spawn(move || runtime.block_on(accept));
    }
}

async fn serve(stream: UnixStream, mailbox: Sender<Message>) -> Result<()> {
    socket::check_peer(&stream)?;
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_REQUEST_BYTES));
    while let Some(line) = lines.next().await {
        let reply = match decode(line) {
            Err(error) => encode::<()>(Err(error)),
            Ok(Request::Shutdown) => {
                mailbox.send(Message::Shutdown).ok();
                std::future::pending().await
            }
            Ok(request) => {
                let (sender, reply) = oneshot::channel();
                mailbox.send(Message::Request(request, sender)).ok();
                reply.await?
            }
        };
        tokio::time::timeout(SEND_LIMIT, lines.send(reply)).await??;
    }
    Ok(())
}

fn decode(line: Result<String, LinesCodecError>) -> Result<Request> {
    let line = line.map_err(|error| {
        anyhow::anyhow!("a request is one line of at most {} MiB: {error}", MAX_REQUEST_BYTES >> 20)
    })?;
    let theirs = serde_json::from_str::<Envelope<IgnoredAny>>(&line)?.protocol;
    let request = serde_json::from_str::<Envelope<Request>>(&line).map(|sent| sent.request);
    let difference = match request {
        Ok(Request::Shutdown) => return Ok(Request::Shutdown),
        _ if theirs != PROTOCOL => format!("it speaks protocol {PROTOCOL}, and not {theirs}"),
        Err(error) => format!("it cannot read the request: {error}"),
        Ok(request) if loses_settings(&request, &line) => "it knows other settings".to_owned(),
        Ok(request) => return Ok(request),
    };
    anyhow::bail!(
        "the supervisor is another version of towerctl ({difference}). Run `towerctl supervisor \
         stop`, which leaves jobs running, and reopen any old console"
    )
}

/// Reading drops the keys that this build lacks, and the job would run without them unnoticed.
fn loses_settings(request: &Request, sent: &str) -> bool {
    let echo = || serde_json::to_string(&Envelope { protocol: PROTOCOL, request });
    matches!(request, Request::Submit(_) | Request::Sweep(_) | Request::Pipeline(_))
        && !echo().is_ok_and(|echo| echo == sent)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use towerctl_kinds::{Kind, Layers};

    use super::*;
    use crate::protocol::{Caller, Naming, Submission};

    #[test]
    fn a_setting_that_only_a_newer_client_knows_is_never_dropped() {
        let request = Request::Submit(Box::new(Submission {
            schedule: Default::default(),
            group: None,
            naming: Naming::Like("ppo".to_owned()),
            settings: Layers::preset("quick").unwrap().job(Kind::Ppo).unwrap(),
            command: Vec::new(),
            caller: Caller::default(),
        }));
        let line = serde_json::to_string(&Envelope { protocol: PROTOCOL, request }).unwrap();
        let newer = line.replace(r#""seed":"#, r#""novelty":"1","seed":"#);

        decode(Ok(line)).unwrap();
        let refusal = decode(Ok(newer)).unwrap_err().to_string();
        assert!(refusal.contains("`towerctl supervisor stop`"), "{refusal}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_request_with_any_text_spliced_in_is_read_or_refused(at in 0..70usize, text in ".{0,8}") {
            let request = r#"{"act":{"job":"low-22","action":"pause"}}"#;
            let mut line = format!(r#"{{"protocol":{PROTOCOL},"request":{request}}}    "#);
            line.insert_str(at, &text);
            match decode(Ok(line)) {
                Ok(request) => prop_assert!(matches!(request, Request::Act { .. }), "{request:?}"),
                Err(_) => prop_assert!(!text.is_empty()),
            }
        }
    }
}
