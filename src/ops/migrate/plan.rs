//! What a migration will store, and what its user should know first. No I/O.

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};

use crate::api::names;
use crate::aws::Driver;
use crate::groups::Fleet;
use crate::mutate::{self, Writer};
use crate::ops::{manifest, owner};
use crate::snapshot::{Class, Kind, Object};
use crate::text;

pub struct MigrationPlan {
    /// As it was stored.
    pub original: Value,
    pub replacement: Value,
    pub warnings: Vec<String>,
    /// A finalizer would keep the old class standing, unusable, in the way of the new one.
    pub is_held: bool,
    /// An earlier run deleted the class, so the original comes from its backup.
    pub is_deleted: bool,
    pub driver: &'static Driver,
}

impl MigrationPlan {
    pub fn new(original: Value, fleet: &Fleet) -> anyhow::Result<Self> {
        let json = original.to_string();
        let class: Object<Class> = mutate::parse(json.as_bytes())
            .map_err(|error| anyhow!("cannot understand the class: {error}"))?;
        let driver = Driver::replacing(&class.provisioner).with_context(|| {
            let known = text::list(Driver::all().filter_map(|driver| driver.in_tree_provisioner));
            format!(
                "class {} has provisioner {}, not {known}",
                class.name(),
                class.provisioner
            )
        })?;
        let outcome = mutate::mutate(Kind::Class, json.as_bytes(), None, Writer::Migrate, fleet)
            .map_err(|error| anyhow!("{error}"))?;
        ensure!(!outcome.patch.is_empty(), "{}", outcome.warnings.join("; "));
        let mut replacement = manifest(&original);
        json_patch::patch(&mut replacement, outcome.patch.operations())?;

        let mut warnings = outcome.warnings;
        warnings.extend(owner(&original).map(|owner| {
            format!(
                "{owner} manages this class, and may put the old one back or fail on the new one. \
                 Correct its source too; `volumeguard fix` does that for a manifest"
            )
        }));
        if fleet.installation(driver).registered == 0 && fleet.csi_nodes.is_whole() {
            warnings.push(format!(
                "no node has registered the driver {driver}, which makes this class's volumes"
            ));
        }
        if let Some(winner) = fleet
            .default_class()
            .filter(|winner| class.is_default() && winner.name() != class.name())
        {
            warnings.push(format!(
                "the newest default class wins, so claims without a class will get this one, not \
                 {}",
                winner.name()
            ));
        }
        let is_held = class.meta.deleting
            || original["metadata"]["finalizers"]
                .as_array()
                .is_some_and(|all| !all.is_empty());
        Ok(Self {
            original,
            replacement,
            warnings,
            is_held,
            is_deleted: false,
            driver,
        })
    }

    /// Whoever creates an object owns its fields. This gives them back to their old managers, whose
    /// next server-side apply would otherwise conflict, and gives a managed zone list back to the
    /// operator.
    pub fn handover(&self) -> Value {
        let metadata = &self.original["metadata"];
        let managers = metadata
            .get("managedFields")
            .cloned()
            .unwrap_or_else(|| json!([{}]));
        let mut patch = json!({"metadata": {"managedFields": managers}});
        if let Some(marker) = metadata["annotations"].get(names::MANAGED_TOPOLOGY) {
            patch["metadata"]["annotations"] = json!({names::MANAGED_TOPOLOGY: marker});
        }
        patch
    }
}
