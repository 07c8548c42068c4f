//! `rescue`, on a real controller manager and scheduler, with the real `aws` program against moto.

mod ec2;
mod faults;
mod moves;
mod refusals;
mod scene;
mod use_meanwhile;
