//! The admission webhook: axum over rustls, and its certificates.

pub mod certificate;
mod limits;
mod review;
mod server;

pub use server::{Webhook, serve};
