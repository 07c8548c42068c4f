//! The saved original of a class. While its name ends in `.pending.yaml`, its migration is not
//! finished.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use crate::k8s::Timestamp;
use crate::manifest::yaml;
use crate::ops::{safe_name, save_durably, state_folder};

pub struct Backup {
    folder: PathBuf,
    name: String,
}

impl Backup {
    /// Each cluster has a folder of its own.
    pub fn new(root: Option<&Path>, cluster: &str, name: &str) -> Self {
        Self {
            folder: state_folder(root).join(safe_name(cluster)),
            name: safe_name(name),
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

    /// JSON is YAML too, and leaves no doubt about any scalar.
    pub fn save(&self, class: &Value) -> anyhow::Result<()> {
        save_durably(&self.path(), &format!("{class:#}")).with_context(|| {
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
