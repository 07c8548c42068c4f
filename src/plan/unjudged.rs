//! The parts of a change that are not judged, and the claims that each could bear on.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use indexmap::IndexSet;

use super::wording;
use crate::api::{ObjectRef, names};
use crate::aws::{Zone, Zones};
use crate::consumers::{BoundVolume, ConsumerIndex, IndexedConsumer};
use crate::groups::{Fleet, NodeGroup, Source};
use crate::k8s::Taint;
use crate::scheduling::Horizon;
use crate::snapshot::{GroupId, Infrastructure, Key, Kind, PoolKind, TableSet, Workloads};
use crate::text::{self, Str};

pub struct Unjudged {
    /// One or two sentences.
    reason: String,
    scope: Scope,
}

/// What a part of a change could bear on. If that has no volume, the part is harmless.
pub enum Scope {
    All,
    /// The reason says all that there is to say.
    Said,
    Groups(Vec<GroupId>),
    /// Those of a group whose pods ask for certain instance types.
    ChoosingTypes(GroupId),
    Namespace(Str),
    /// Also claims that no workload uses, each under its own name.
    Workloads(BTreeSet<ObjectRef>),
    /// Whatever depends on an object of a kind that is read. Without a namespace, it is any of
    /// that name.
    Object(ObjectRef),
    /// Those of its name in other namespaces, unless it exists itself.
    Namesakes(ObjectRef),
}

impl Unjudged {
    pub fn new(reason: String, scope: Scope) -> Self {
        Self { reason, scope }
    }

    pub fn of_all(reason: String) -> Self {
        Self::new(reason, Scope::All)
    }

    /// A sentence for each that is not harmless, with the claims and the zones that they need.
    pub fn describe_all(all: &[Self], fleet: &Fleet, indexes: &[&ConsumerIndex]) -> Vec<String> {
        let consumers = LazyCell::new(|| Consumers::new(fleet, indexes));
        let everything = LazyCell::new(|| at_stake(consumers.all.iter().copied()));
        let describe = |Self { reason, scope }: &Self| {
            let stake = match scope {
                Scope::Said => None,
                Scope::All => everything.clone(),
                scope => match consumers.within(scope) {
                    Some(some) => Some(at_stake(some.into_iter())?),
                    None => everything.clone(),
                },
            };
            Some(format!("{reason}{}", stake.unwrap_or_default()))
        };
        let described: IndexSet<String> = all.iter().filter_map(describe).collect();
        described.into_iter().collect()
    }
}

fn at_stake<'a>(consumers: impl Iterator<Item = &'a IndexedConsumer>) -> Option<String> {
    let disks = consumers
        .flat_map(|consumer| &consumer.disks)
        .filter(|disk| !disk.is_ignored);
    let disks: BTreeMap<&Key, &Zones> = disks
        .map(|disk| (&disk.claim, &disk.sample.zones))
        .collect();
    let zones: BTreeSet<&Zone> = disks.values().copied().flatten().collect();
    let place = wording::place(&zones.into_iter().cloned().collect());
    (!disks.is_empty()).then(|| {
        format!(
            " A fitting node group must remain in {place}, for {}.",
            text::list(disks.keys())
        )
    })
}

struct Consumers<'a> {
    fleet: &'a Fleet,
    all: Vec<&'a IndexedConsumer>,
    /// By the kind and the name of their workloads, claims and volumes, each with its namespace.
    by_name: HashMap<(&'a str, &'a str), Vec<(&'a str, &'a IndexedConsumer)>>,
}

impl<'a> Consumers<'a> {
    fn new(fleet: &'a Fleet, indexes: &[&'a ConsumerIndex]) -> Self {
        let all: Vec<_> = indexes.iter().flat_map(|index| &index.all).collect();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
        for &consumer in &all {
            let namespace = consumer.namespace().as_str();
            let of_disk = |disk: &'a BoundVolume| {
                [
                    (Kind::Claim.name(), disk.claim.name.as_str()),
                    (Kind::Volume.name(), disk.volume.as_str()),
                ]
            };
            let workload = consumer
                .workload
                .as_deref()
                .map(|own| (own.kind.as_str(), own.name.as_str()));
            for name in consumer
                .disks
                .iter()
                .flat_map(of_disk)
                .chain(workload)
                .chain([(Kind::Namespace.name(), namespace)])
            {
                by_name.entry(name).or_default().push((namespace, consumer));
            }
        }
        Self {
            fleet,
            all,
            by_name,
        }
    }

    /// `None` stands for all.
    fn within(&self, scope: &Scope) -> Option<Vec<&'a IndexedConsumer>> {
        let named =
            |kind: &str, name: &str, is_meant: &dyn Fn(&str) -> bool| -> Vec<&'a IndexedConsumer> {
                let all = self.by_name.get(&(kind, name)).into_iter().flatten();
                all.filter(|(namespace, _)| is_meant(namespace))
                    .map(|(_, own)| *own)
                    .collect()
            };
        let of_object = |own: &ObjectRef| {
            named(&own.kind, &own.name, &|namespace| {
                own.namespace.is_empty() || own.namespace == namespace
            })
        };
        match scope {
            Scope::All | Scope::Said => None,
            Scope::Groups(groups) => Some(self.of_groups(groups)),
            Scope::ChoosingTypes(group) => {
                let mut all = self.of_groups(std::slice::from_ref(group));
                all.retain(|own| {
                    own.placement
                        .requirements()
                        .any(|wanted| names::canonical_label(&wanted.key) == names::INSTANCE_TYPE)
                });
                Some(all)
            }
            Scope::Namespace(name) => Some(named(Kind::Namespace.name(), name, &|_| true)),
            Scope::Workloads(all) => Some(all.iter().flat_map(of_object).collect()),
            Scope::Namesakes(own) if !of_object(own).is_empty() || self.is_a_controller(own) => {
                Some(Vec::new())
            }
            Scope::Namesakes(own) => self.within(&Scope::Object(ObjectRef {
                namespace: Str::default(),
                ..own.clone()
            })),
            Scope::Object(own) => {
                let mut pools = [PoolKind::NodePool, PoolKind::Provisioner].into_iter();
                let is = |kinds: &[Kind]| kinds.iter().any(|kind| kind.name() == own.kind);
                match pools.find(|kind| is(&[kind.kind()])) {
                    _ if text::has_variable(&own.name) || self.is_a_controller(own) => None,
                    Some(kind) => Some(self.of_groups(&[GroupId::of_pool(kind, &own.name)])),
                    None if is(Workloads::KINDS)
                        || is(&[Kind::DaemonSet, Kind::AutoscalerStatus]) =>
                    {
                        Some(of_object(own))
                    }
                    None => None,
                }
            }
        }
    }

    /// Whether it is the driver's or an autoscaler's.
    fn is_a_controller(&self, object: &ObjectRef) -> bool {
        let plugins = self
            .fleet
            .daemon_sets
            .iter()
            .filter(|own| own.plugin.is_some());
        let plugins = plugins.map(|own| (Kind::DaemonSet, &own.meta.key));
        let mut all = plugins.chain(
            self.fleet
                .controllers
                .iter()
                .map(|own| (Kind::Controller, &own.meta.key)),
        );
        all.any(|(kind, key)| {
            kind.name() == object.kind
                && key.name == object.name
                && (object.namespace.is_empty() || key.namespace == object.namespace)
        })
    }

    /// Those on their nodes, and those without a node that they could serve.
    fn of_groups(&self, ids: &[GroupId]) -> Vec<&'a IndexedConsumer> {
        let fleet = self.fleet;
        let groups: Vec<&NodeGroup> = fleet
            .groups
            .iter()
            .filter(|group| ids.contains(&group.id()))
            .collect();
        let depends = |consumer: &&'a IndexedConsumer| {
            let node = consumer
                .node
                .as_deref()
                .and_then(|name| fleet.nodes.index_of(name));
            groups.iter().any(
                |&group| match node.and_then(|index| fleet.group_of(index)) {
                    Some(own) if std::ptr::eq(own, group) => true,
                    // Its nodes may be among those whose group cannot be told.
                    Some(own) => {
                        own.source == Source::Nodes
                            && group.nodes.is_empty()
                            && group.target > 0
                            && !own.zones.is_disjoint(&group.zones)
                    }
                    None => {
                        let required =
                            BoundVolume::requirements(&consumer.placement, &consumer.disks);
                        group.zones.is_empty()
                            || group
                                .candidates()
                                .any(|own| required.fits(fleet, own, Horizon::Lasting))
                    }
                },
            )
        };
        self.all.iter().copied().filter(depends).collect()
    }
}

/// The fields of pools and node classes that change, and that are not read.
pub(super) fn of_pools(before: &Fleet, after: &Infrastructure) -> Vec<Unjudged> {
    let mut by_reason: BTreeMap<String, Vec<GroupId>> = BTreeMap::new();
    for new in after.pools().filter(|pool| !pool.meta.deleting) {
        let Some(old) = before.pools_of(new.kind).named(new.name()) else {
            continue;
        };
        let classes = before
            .node_class_of(old.kind, &old.template)
            .zip(after.node_class_of(new.kind, &new.template));
        let of_class = classes.and_then(|(old, new)| {
            let names: BTreeSet<&Str> = old
                .unread
                .keys()
                .chain(new.unread.keys())
                .filter(|&name| old.unread.get(name) != new.unread.get(name))
                .collect();
            (!names.is_empty()).then(|| {
                format!(
                    "{} of node class {}",
                    text::list(names.into_iter().map(|name| text::cite(name))),
                    new.name()
                )
            })
        });
        let is_new = |taint: &&Taint| {
            !old.template.has_taint_key(&taint.key)
                && !before
                    .policy
                    .node_pools
                    .startup_taints
                    .iter()
                    .any(|own| own.key == taint.key)
        };
        let of_pool = [
            ("kubelet", old.kubelet != new.kubelet),
            (
                "minValues",
                new.template.has_min_values && !old.template.has_min_values,
            ),
            (
                "startupTaints",
                new.template.startup_taints().iter().any(|own| is_new(&own)),
            ),
        ];
        let of_pool = of_pool
            .into_iter()
            .filter(|(_, is_changed)| *is_changed)
            .map(|(name, _)| format!("{name} of pool {}", new.name()));
        for field in of_class.into_iter().chain(of_pool) {
            let reason = format!("The change to {field} is not judged.");
            by_reason
                .entry(reason)
                .or_default()
                .push(GroupId::of_pool(new.kind, new.name()));
        }
    }
    by_reason
        .into_iter()
        .map(|(reason, groups)| Unjudged::new(reason, Scope::Groups(groups)))
        .collect()
}
