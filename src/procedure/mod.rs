//! What `migrate` and `rescue` share. Each replaces an object in steps that must survive a stop.

mod interrupt;
mod object;
mod state;

pub use interrupt::Interrupts;
pub use object::{as_read, manifest, owner};
pub use state::{safe_name, save_durably, state_folder};

/// The kinds of thing that a procedure tells its user along the way.
#[derive(Clone, Copy)]
pub enum Notice {
    Progress,
    Note,
    Warning,
}
