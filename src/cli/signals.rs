//! SIGINT and SIGTERM.

use tokio_util::sync::CancellationToken;

use super::exit;

/// The first signal asks for a clean stop; the second does not ask.
pub async fn cancel_on_signal(cancel: CancellationToken) {
    stop_signal().await;
    cancel.cancel();
    stop_signal().await;
    std::process::exit(exit::INTERRUPTED.into());
}

async fn stop_signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        tokio::select! {
            _ = terminate.recv() => return,
            Ok(()) = tokio::signal::ctrl_c() => return,
        }
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending::<()>().await;
    }
}
