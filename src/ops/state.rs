//! The files that tell a later run how far an earlier one came.

use std::io::Write;
use std::path::{Path, PathBuf};

/// A place that does not depend on where the command is run.
pub fn state_folder(chosen: Option<&Path>) -> PathBuf {
    let usual = || {
        let state = std::env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty());
        let home = || {
            std::env::home_dir()
                .unwrap_or_default()
                .join(".local/state")
        };
        state.map_or_else(home, PathBuf::from).join("volumeguard")
    };
    chosen.map_or_else(usual, Path::to_owned)
}

pub fn safe_name(text: &str) -> String {
    text.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c),
        "_",
    )
}

/// The file is on disk, whole, before this returns.
pub fn save_durably(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{text}")?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(folder)?.sync_all()
}
