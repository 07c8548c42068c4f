//! The nodes that cluster-autoscaler may take for a group's template.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use super::flags::is_startup_taint;
use super::template::keys_read;
use crate::answer::Answer;
use crate::api::names;
use crate::groups::{Fleet, NodeGroup};
use crate::k8s::Taint;
use crate::scheduling::{Memo, PodFit};
use crate::snapshot::{Node, NodeIndex};

/// By the group, and the keys of the labels that tell its nodes apart.
pub(in crate::autoscaler) type ModelNodes<'a> =
    Memo<(*const NodeGroup, BTreeSet<&'a str>), Rc<[NodeIndex]>>;

fn is_model(fleet: &Fleet, node: &Node) -> bool {
    let is_unfit = |taint: &Taint| {
        taint.key == names::TO_BE_DELETED_TAINT
            || is_startup_taint(fleet, &taint.key) == Answer::Yes
    };
    node.is_ready && !node.cordoned && !node.taints.iter().any(is_unfit)
}

/// By name. Of those that are alike to the pod, only the first.
pub(super) fn model_nodes<'a>(fit: &PodFit<'a, '_>, group: &'a NodeGroup) -> Rc<[NodeIndex]> {
    let (model, keys) = (fit.model, keys_read(&fit.required));
    let nodes = &model.fleet.nodes;
    let work_out = || {
        let mut seen = HashSet::default();
        let is_new = |&index: &NodeIndex| {
            let node = &nodes[index];
            let labels: Vec<_> = keys.iter().map(|key| node.labels.get(key)).collect();
            let size = (&node.allocatable, &model.load(index).per_node);
            seen.insert((labels, &node.zone, &node.taints, size))
        };
        let all = group.nodes.iter().copied();
        all.filter(|&index| is_model(model.fleet, &nodes[index]))
            .filter(is_new)
            .collect()
    };
    let question = (std::ptr::from_ref(group), keys.clone());
    model
        .launches
        .model_nodes
        .get_large(question, |all| size_of_val(&**all), work_out)
}
