//! Saving a file that `fix` has changed.

use std::io::Write;
use std::path::Path;

/// Replaces a file in one step, through any link to it, and keeps its mode and owner.
pub fn save(path: &Path, as_read: &[u8], bytes: &[u8]) -> anyhow::Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    anyhow::ensure!(metadata.is_file(), "it is not a regular file");
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        // Only root may give a file away. For others it is theirs already, or becomes so as with
        // any editor.
        _ = std::os::unix::fs::fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    // Last of all, since reading the cluster and syncing the disk both take a while.
    anyhow::ensure!(
        std::fs::read(&path)? == as_read,
        "it was changed while fix ran, so it is left as it is; run fix again"
    );
    file.persist(&path)?;
    Ok(())
}
