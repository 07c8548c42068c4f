//! The DaemonSets that a new node needs before it can lose the startup taint: the EBS driver and the network.

use super::object::Wire;
use super::pod::PodSpec;
use super::program::{Program, ProgramSpec};
use super::{Facts, Meta, Placement, Version};
use crate::api::{Labels, Requirement, names};

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub placement: Placement,
    /// The labels that select its pods.
    pub pod_labels: Labels,
    /// `None` for kube-proxy or a network plugin.
    pub driver: Option<Driver>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Driver {
    pub version: Option<Version>,
    /// Why it is known not to remove the startup taint.
    pub keeps_taint: Option<String>,
}

impl DaemonSet {
    pub fn driver_on_every_linux_node() -> Self {
        let selector = vec![Requirement::one_of(names::OS, ["linux".into()])];
        Self {
            placement: Placement { selector, ..Placement::tolerating_all() },
            pod_labels: Labels::default(),
            driver: Some(Driver::default()),
        }
    }
}

impl Driver {
    fn of(plugin: &Program) -> Self {
        let version = plugin.version();
        let keeps_taint = match version {
            Some(version) if version < Version(1, 19, 0) => {
                Some(format!("version {version} is older than 1.19"))
            }
            _ if plugin.sets("DISABLE_TAINT_WATCHER") => Some("DISABLE_TAINT_WATCHER is set".to_owned()),
            _ if !plugin.sets("CSI_NODE_NAME") && !plugin.has_unseen_variables() => {
                Some("CSI_NODE_NAME is not set".to_owned())
            }
            _ => None,
        };
        Self { version, keeps_taint }
    }
}

fn is_network(name: &str, pod: &PodSpec<Program>) -> bool {
    let is_known = |name: &str| names::NETWORK_PROGRAMS.contains(&name);
    let is_cni_folder = |path: &str| names::CNI_FOLDERS.iter().any(|folder| path.starts_with(folder));
    is_known(name)
        || pod.containers.iter().any(|container| is_known(&container.name) || is_known(container.image().0))
        || (pod.host_network && pod.host_paths().any(is_cni_folder))
}

impl Facts for DaemonSet {
    type Wire = Wire<ProgramSpec>;

    fn cut(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let mut pod = spec.template.spec;
        let plugin = pod.containers.iter().find(|container| container.name == names::DRIVER_CONTAINER);
        let driver = plugin.map(Driver::of);
        let daemon_set = (driver.is_some() || is_network(&metadata.name, &pod)).then(|| Self {
            placement: pod.take_placement(),
            pod_labels: spec.selector.match_labels.into_iter().collect(),
            driver,
        });
        (metadata.meta(), daemon_set)
    }
}
