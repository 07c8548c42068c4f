//! Ctrl-C, SIGTERM and a closed terminal, while the cluster may be without an object.

use futures::StreamExt;
use futures::stream::BoxStream;

pub struct Interrupts(BoxStream<'static, ()>);

impl Interrupts {
    /// From now on these signals no longer end the process.
    #[cfg(unix)]
    pub fn catch() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let mut all = futures::stream::SelectAll::new();
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            let mut signal = signal(kind)?;
            all.push(futures::stream::poll_fn(move |cx| signal.poll_recv(cx)).boxed());
        }
        Ok(Self(all.boxed()))
    }

    #[cfg(not(unix))]
    pub fn catch() -> std::io::Result<Self> {
        let mut signal = tokio::signal::windows::ctrl_c()?;
        Ok(Self(
            futures::stream::poll_fn(move |cx| signal.poll_recv(cx)).boxed(),
        ))
    }

    /// Gives up the work at the next interrupt, or at one that came while none was allowed.
    pub async fn allow<T>(&mut self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.next() => anyhow::bail!("interrupted"),
            outcome = work => Ok(outcome),
        }
    }

    pub async fn next(&mut self) {
        self.0.next().await;
    }
}
