//! The DaemonSets that a new node may need before it can lose a startup taint: a driver, the
//! network, and any that may be there to remove another startup taint.

use crate::api::names;
use crate::aws::Driver;
use crate::k8s::{Labels, Requirement, Version};
use crate::snapshot::object::Wire;
use crate::snapshot::owners::Owners;
use crate::snapshot::pod_spec::PodSpec;
use crate::snapshot::program::{Program, ProgramSpec};
use crate::snapshot::{Facts, Flags, Meta, Placement};

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub placement: Placement,
    /// The labels that select its pods.
    pub pod_labels: Labels,
    pub plugin: Option<Plugin>,
    /// It is kube-proxy or a network plugin.
    pub is_network: bool,
    pub owners: Owners,
}

/// The container that is a driver's node plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Plugin {
    pub driver: &'static Driver,
    pub version: Option<Version>,
    /// Why it is known not to remove the startup taint.
    pub keeps_taint: Option<String>,
    /// The numbers that its flags give in place of those that it would detect.
    pub reserved_slots: Option<usize>,
    pub fixed_limit: Option<usize>,
}

impl DaemonSet {
    pub fn on_every_linux_node(driver: &'static Driver) -> Self {
        let selector = vec![Requirement::one_of(names::OS, ["linux".into()])];
        Self {
            placement: Placement {
                selector,
                ..Placement::tolerating_all()
            },
            pod_labels: Labels::default(),
            plugin: Some(Plugin {
                driver,
                version: None,
                keeps_taint: None,
                reserved_slots: None,
                fixed_limit: None,
            }),
            is_network: false,
            owners: Owners::default(),
        }
    }
}

impl Plugin {
    fn of(container: &Program) -> Option<Self> {
        let driver = container.driver()?;
        let version = container.version();
        let keeps_taint = driver
            .startup_taint
            .as_ref()
            .and_then(|taint| match version {
                Some(version) if version < taint.removed_since => Some(format!(
                    "version {version} is older than {}",
                    taint.removed_since.without_patch()
                )),
                _ if container.sets(taint.disabled_by_variable) => {
                    Some(format!("{} is set", taint.disabled_by_variable))
                }
                _ if !container.sets(taint.needs_variable) && !container.has_unseen_variables() => {
                    Some(format!("{} is not set", taint.needs_variable))
                }
                _ => None,
            });
        let flags = Flags::parse(container.words());
        let number = |name: &str| flags.last(name)?.parse().ok();
        Some(Self {
            driver,
            version,
            keeps_taint,
            reserved_slots: number("reserved-volume-attachments"),
            fixed_limit: number("volume-attach-limit"),
        })
    }
}

fn is_network(name: &str, pod: &PodSpec<Program>) -> bool {
    let is_known = |name: &str| names::NETWORK_PROGRAMS.contains(&name);
    let is_cni_folder = |path: &str| {
        names::CNI_FOLDERS
            .iter()
            .any(|folder| path.starts_with(folder))
    };
    is_known(name)
        || pod
            .containers
            .iter()
            .any(|container| is_known(&container.name) || is_known(container.image().0))
        || (pod.host_network && pod.host_paths().any(is_cni_folder))
}

impl Facts for DaemonSet {
    type Wire = Wire<ProgramSpec>;

    fn from_wire(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let mut pod = spec.template.spec;
        let plugin = pod.containers.iter().find_map(Plugin::of);
        let is_network = plugin.is_none() && is_network(&metadata.name, &pod);
        let placement = pod.take_placement();
        let mut tolerations = placement.tolerations.iter();
        let names_a_taint = tolerations.any(|toleration| !toleration.key.is_empty());
        let daemon_set = (plugin.is_some() || is_network || names_a_taint).then(|| Self {
            placement,
            pod_labels: spec.selector.match_labels.into_iter().collect(),
            plugin,
            is_network,
            owners: Owners::of(&metadata),
        });
        (metadata.meta(), daemon_set)
    }
}
