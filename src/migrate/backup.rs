//! The saved original of a class. While its name ends in `.pending.yaml`, its migration is not
//! finished.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use crate::api::Timestamp;
use crate::manifest::yaml;

pub struct Backup {
    folder: PathBuf,
    name: String,
}

impl Backup {
    /// One folder a cluster, in a place that does not depend on where the command is run.
    pub fn new(root: Option<&Path>, cluster: &str, name: &str) -> Self {
        let state = || {
            std::env::var_os("XDG_STATE_HOME")
                .filter(|dir| !dir.is_empty())
                .map(PathBuf::from)
        };
        let home = || {
            std::env::home_dir()
                .unwrap_or_default()
                .join(".local/state")
        };
        let root = root.map_or_else(
            || state().unwrap_or_else(home).join("volumeguard"),
            Path::to_owned,
        );
        let safe = |text: &str| {
            text.replace(
                |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c),
                "_",
            )
        };
        Self {
            folder: root.join(safe(cluster)),
            name: safe(name),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.pending.yaml", self.name))
    }

    pub fn pending(&self) -> anyhow::Result<Option<Value>> {
        let read = || match std::fs::read_to_string(self.path()) {
            Ok(text) => {
                let roots = yaml::parse(&text, 1)
                    .map_err(|fault| anyhow::anyhow!("line {}: {}", fault.line, fault.message))?;
                let class = roots
                    .first()
                    .map(yaml::Element::value)
                    .filter(|class| class["metadata"].is_object());
                class.context("it holds no class").map(Some)
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        };
        read().with_context(|| format!("cannot read the backup {}", self.path().display()))
    }

    /// On disk, whole, before this returns. JSON is YAML too, and leaves no doubt about any scalar.
    pub fn save(&self, class: &Value) -> anyhow::Result<()> {
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            writeln!(file, "{class:#}")?;
            file.as_file().sync_all()?;
            file.persist(self.path())?;
            std::fs::File::open(&self.folder)?.sync_all()
        };
        write().with_context(|| {
            format!(
                "cannot save the original to {}; nothing was changed",
                self.path().display()
            )
        })
    }

    /// Keeps the file under a name that no later run acts on.
    pub fn close(&self) -> anyhow::Result<PathBuf> {
        let kept = self.folder.join(format!(
            "{}.{}.yaml",
            self.name,
            Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")
        ));
        std::fs::rename(self.path(), &kept)
            .with_context(|| format!("cannot rename {}", self.path().display()))?;
        Ok(kept)
    }
}
