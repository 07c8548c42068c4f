//! A PersistentVolume as it is stored, and the forms that a rescue gives it. No I/O.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::api::names;
use crate::aws::Zone;
use crate::ops::manifest;
use crate::snapshot::{self, Disk, Key, Object, Volume};
use crate::text::Str;

const RETAIN: &str = "Retain";
/// external-attacher puts such a finalizer on a volume before each attach, and takes it off only
/// once the volume is being deleted.
const ATTACHER_PREFIX: &str = "external-attacher/";
/// Only the in-tree plugin would take this one off.
const IN_TREE_FINALIZER: &str = "kubernetes.io/pv-controller";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
/// The driver sets it for a class that has the parameter `blockAttachUntilInitialized`.
const BLOCKS_ATTACH: &str = "blockattachuntilinitialized";
/// The fields of a spec that describe one disk, and so never pass to another.
const OF_THE_DISK: [&str; 6] = [
    "awsElasticBlockStore",
    "capacity",
    "claimRef",
    "csi",
    "nodeAffinity",
    "volumeAttributesClassName",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct StoredVolume(Value);

/// What a volume says of itself while its rescue is unfinished.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub id: String,
    /// The one that it is to get back.
    pub reclaim_policy: String,
    /// Where the disk goes, while the volume still has the old one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Zone>,
    /// New each time that the attacher's finalizer is taken off to begin a copy. A mark that is
    /// written on any other occasion has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<String>,
}

/// What the cluster shows of a claim's latest volume, even while that is deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastVolume {
    pub disk: Str,
    /// The attempt since whose start the attacher has not been at the disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<String>,
}

/// The two ends of a move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ZoneChange {
    pub from: Zone,
    pub to: Zone,
    /// If the cluster shows it.
    pub to_zone_id: Option<Str>,
}

impl TryFrom<Value> for StoredVolume {
    type Error = anyhow::Error;

    fn try_from(json: Value) -> anyhow::Result<Self> {
        serde_json::from_value::<k8s_openapi::api::core::v1::PersistentVolume>(json.clone())?;
        anyhow::ensure!(
            json["metadata"]["name"].is_string() && json["spec"].is_object(),
            "a PersistentVolume needs metadata.name and spec"
        );
        Ok(Self(json))
    }
}

impl StoredVolume {
    pub fn json(&self) -> &Value {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn facts(&self) -> Option<Object<Volume>> {
        let (meta, facts) = snapshot::read(self.0.to_string().as_bytes()).ok()?;
        Some(Object {
            meta,
            facts: facts?,
        })
    }

    pub fn disk(&self) -> Option<Disk> {
        self.facts()?.facts.disk
    }

    /// Empty unless it is an EBS volume.
    pub fn disk_id(&self) -> Str {
        self.disk().map(|disk| disk.id).unwrap_or_default()
    }

    pub fn is_same_object(&self, other: &Self) -> bool {
        self.0["metadata"]["uid"] == other.0["metadata"]["uid"]
    }

    pub fn is_terminating(&self) -> bool {
        !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn is_bound(&self) -> bool {
        self.0["status"]["phase"] == "Bound"
    }

    pub fn is_retained(&self) -> bool {
        self.0["spec"]["persistentVolumeReclaimPolicy"] == RETAIN
    }

    pub fn claim(&self) -> Key {
        let part = |name: &str| {
            self.0["spec"]["claimRef"][name]
                .as_str()
                .unwrap_or_default()
        };
        Key {
            namespace: part("namespace").into(),
            name: part("name").into(),
        }
    }

    pub fn is_reserved_for(&self, claim: &Key, uid: &str) -> bool {
        let own = &self.0["spec"]["claimRef"]["uid"];
        self.claim() == *claim && (own.is_null() || own == uid)
    }

    pub fn mark(&self) -> Option<Mark> {
        serde_json::from_str(self.0["metadata"]["annotations"][names::RESCUE].as_str()?).ok()
    }

    pub fn is_marked_by_another(&self, id: &str) -> bool {
        self.mark().is_some_and(|mark| mark.id != id)
    }

    pub fn is_marked_by(&self, id: &str) -> bool {
        self.mark().is_some_and(|mark| mark.id == id)
    }

    /// The policy that it has when no rescue is under way.
    pub fn reclaim_policy(&self) -> String {
        let own = self.0["spec"]["persistentVolumeReclaimPolicy"].as_str();
        self.mark().map_or_else(
            || own.unwrap_or(RETAIN).to_owned(),
            |mark| mark.reclaim_policy,
        )
    }

    fn finalizers(&self) -> impl Iterator<Item = &str> {
        let all = self.0["metadata"]["finalizers"].as_array();
        all.into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether it has been attached since it was made, or since it was marked.
    pub fn was_attached(&self) -> bool {
        self.finalizers()
            .any(|name| name.starts_with(ATTACHER_PREFIX))
    }

    pub fn summary(&self) -> LastVolume {
        let mark = self.mark().filter(|_| !self.was_attached());
        LastVolume {
            disk: self.disk_id(),
            attempt: mark.and_then(|mark| mark.attempt),
        }
    }

    /// Whether the driver attaches its disk only once that has been read whole from its snapshot.
    pub fn waits_for_initialization(&self) -> bool {
        self.0["spec"]["csi"]["volumeAttributes"][BLOCKS_ATTACH] == "true"
    }

    /// The patch that keeps its disk from being reclaimed, and that makes any later attach show.
    pub fn protection(&self, id: &str) -> Value {
        self.marking(&self.mark_of(id))
    }

    /// The same, which also names the attempt, and tells the rescues of other replicas where this
    /// one goes.
    pub fn announcement(&self, id: &str, zone: &Zone, attempt: Option<&str>) -> Value {
        self.marking(&Mark {
            zone: Some(zone.clone()),
            attempt: attempt.map(str::to_owned),
            ..self.mark_of(id)
        })
    }

    fn marking(&self, mark: &Mark) -> Value {
        let others = self
            .finalizers()
            .filter(|name| !name.starts_with(ATTACHER_PREFIX));
        json!({
            "metadata": {
                "annotations": {names::RESCUE: json!(mark).to_string()},
                "finalizers": others.collect::<Value>(),
            },
            "spec": {"persistentVolumeReclaimPolicy": RETAIN},
        })
    }

    fn mark_of(&self, id: &str) -> Mark {
        Mark {
            id: id.to_owned(),
            reclaim_policy: self.reclaim_policy(),
            zone: None,
            attempt: None,
        }
    }

    /// The patch that takes the protection back. `earlier` is the volume before it had any.
    pub fn release(&self, earlier: &Self) -> Value {
        let is_lacking = |name: &&str| self.finalizers().all(|own| own != *name);
        let finalizers = self
            .finalizers()
            .chain(earlier.finalizers().filter(is_lacking));
        json!({
            "metadata": {
                "annotations": {names::RESCUE: null},
                "finalizers": finalizers.collect::<Value>(),
            },
            "spec": {"persistentVolumeReclaimPolicy": self.reclaim_policy()},
        })
    }

    pub fn released(&self, earlier: &Self) -> Self {
        self.patched(&self.release(earlier))
    }

    /// What is created. A volume that has no claim for a moment must not be reclaimed.
    pub fn protected(&self, id: &str) -> Self {
        self.manifest_with(&self.protection(id))
    }

    pub fn manifest_with(&self, patch: &Value) -> Self {
        Self(manifest(&self.patched(patch).0))
    }

    /// This volume, with the edits that turned `made`, the volume for its copy, into `now`.
    pub fn with_edits(&self, made: &Self, now: &Self, zone_change: &ZoneChange) -> Self {
        let edits = |pointer: &str| edits(made.0.pointer(pointer), now.0.pointer(pointer));
        let back = ZoneChange {
            from: zone_change.to.clone(),
            to: zone_change.from.clone(),
            to_zone_id: None,
        };
        let in_old_zone = |pointer: &str| {
            let mut edits = edits(pointer);
            let mut kept = edits.clone();
            kept.retain(|_, value| !value.is_null());
            if let Value::Object(changes) = back.changes_to(&kept.into()) {
                edits.extend(changes);
            }
            edits
        };
        let mut spec = edits("/spec");
        spec.retain(|field, _| !OF_THE_DISK.contains(&field.as_str()));
        let is_added = |name: &&str| {
            let mut known = self.finalizers().chain(made.finalizers());
            !name.starts_with(ATTACHER_PREFIX) && known.all(|own| own != *name)
        };
        let finalizers = self.finalizers().chain(now.finalizers().filter(is_added));
        let mut patch =
            json!({"metadata": {"finalizers": finalizers.collect::<Value>()}, "spec": spec});
        for map in ["labels", "annotations"] {
            let edits = in_old_zone(&format!("/metadata/{map}"));
            if !edits.is_empty() {
                patch["metadata"][map] = edits.into();
            }
        }
        if let Some(owners) = edits("/metadata").remove("ownerReferences") {
            patch["metadata"]["ownerReferences"] = owners;
        }
        self.patched(&patch)
    }

    fn patched(&self, patch: &Value) -> Self {
        let mut json = self.0.clone();
        json_patch::merge(&mut json, patch);
        Self(json)
    }

    /// The CSI volume for a copy of its disk.
    pub fn moved(&self, disk: &str, zone_change: &ZoneChange) -> Self {
        let kept = self
            .finalizers()
            .filter(|name| *name != IN_TREE_FINALIZER && !name.starts_with(ATTACHER_PREFIX));
        let metadata = &self.0["metadata"];
        let moved = self.patched(&self.conversion()).patched(&json!({
            "metadata": {
                "labels": zone_change.changes_to(&metadata["labels"]),
                "annotations": zone_change.changes_to(&metadata["annotations"]),
                "finalizers": kept.collect::<Value>(),
            },
            "spec": {
                "csi": {"volumeHandle": disk},
                "nodeAffinity": {"required": {"nodeSelectorTerms": self.terms_on(zone_change)}},
            },
        }));
        // It describes the old disk.
        let moved =
            moved.patched(&json!({"metadata": {"annotations": {names::LAST_APPLIED: null}}}));
        Self(manifest(&moved.0))
    }

    /// The patch that makes an in-tree volume what CSI migration takes it for.
    fn conversion(&self) -> Value {
        let Some(disk) = self.disk().filter(|disk| disk.is_in_tree) else {
            return json!({});
        };
        let (source, driver) = (&self.0["spec"]["awsElasticBlockStore"], disk.driver.name);
        let partition = source["partition"].as_u64().filter(|&number| number > 0);
        let attributes = partition.map(|number| json!({"partition": number.to_string()}));
        // A provisioner deletes only the volumes that name it.
        let provisioner = self.0["metadata"]["annotations"]
            .get(PROVISIONED_BY)
            .map(|_| driver);
        json!({
            "metadata": {"annotations": {PROVISIONED_BY: provisioner, MIGRATED_TO: null}},
            "spec": {
                "awsElasticBlockStore": null,
                "csi": {
                    "driver": driver,
                    "fsType": source["fsType"],
                    "readOnly": source["readOnly"],
                    "volumeAttributes": attributes,
                },
            },
        })
    }

    /// Every term names the new zone, and keeps what else it asks for.
    fn terms_on(&self, zone_change: &ZoneChange) -> Vec<Value> {
        let own = self.0["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].as_array();
        let mut terms = Vec::new();
        for mut term in own.cloned().unwrap_or_else(|| vec![json!({})]) {
            let old = term["matchExpressions"].as_array().into_iter().flatten();
            let mut new: Vec<Value> = old
                .filter_map(|old| zone_change.requirement_for(old))
                .collect();
            if !new
                .iter()
                .any(|new| new["key"].as_str().is_some_and(names::is_zone_key))
            {
                new.push(only(names::ZONE, zone_change.to.as_ref()));
            }
            term["matchExpressions"] = new.into();
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        terms
    }
}

/// The merge patch for the entries in which two objects differ.
fn edits(before: Option<&Value>, after: Option<&Value>) -> Map<String, Value> {
    let [before, after] = [before, after].map(|object| object.unwrap_or(&Value::Null));
    let objects = [before, after].into_iter().filter_map(Value::as_object);
    objects
        .flat_map(Map::keys)
        .filter(|key| before[key] != after[key])
        .map(|key| (key.clone(), after[key].clone()))
        .collect()
}

fn only(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

impl ZoneChange {
    /// The patch for a map of labels or annotations.
    fn changes_to(&self, map: &Value) -> Value {
        let change = |(key, value): (&String, &Value)| match key.as_str() {
            names::ZONE_ID => Some((key.clone(), json!(self.to_zone_id))),
            _ if names::is_zone_key(key) || *value == self.from.as_ref() => {
                Some((key.clone(), json!(self.to)))
            }
            _ => None,
        };
        Value::Object(
            map.as_object()
                .into_iter()
                .flatten()
                .filter_map(change)
                .collect(),
        )
    }

    /// Not every node has the beta labels, and only an in-tree volume's are translated.
    fn requirement_for(&self, old: &Value) -> Option<Value> {
        let key = old["key"].as_str()?;
        match key {
            names::ZONE_ID => Some(only(key, self.to_zone_id.as_ref()?)),
            names::BETA_ZONE => Some(only(names::ZONE, self.to.as_ref())),
            names::BETA_REGION => {
                let mut new = old.clone();
                new["key"] = names::REGION.into();
                Some(new)
            }
            _ if names::is_zone_key(key) || *old == only(key, self.from.as_ref()) => {
                Some(only(key, self.to.as_ref()))
            }
            _ => Some(old.clone()),
        }
    }
}

#[cfg(test)]
mod tests;
