//! The commands that change a cluster. Each replaces an object, in steps that must survive a stop.

mod interrupt;
pub mod migrate;
mod object;
pub mod replace;
pub mod rescue;
mod state;

pub use interrupt::Interrupts;
pub use object::{as_read, manifest, owner};
pub use state::{safe_name, save_durably, state_folder};

/// The kinds of thing that such a command tells its user along the way.
#[derive(Clone, Copy)]
pub enum Notice {
    Progress,
    Note,
    Warning,
}
