//! The writers that are never refused. A controller cannot insist, and would retry for ever.

use k8s_openapi::api::authentication::v1::UserInfo;

use crate::groups::Fleet;

/// kube-controller-manager without accounts of its own, and the other parts of the control plane.
const USER_PREFIXES: [&str; 3] = ["system:kube-", "system:apiserver", "eks:"];
const ACCOUNTS_IN_KUBE_SYSTEM: [&str; 2] =
    ["generic-garbage-collector", "horizontal-pod-autoscaler"];
/// Words in the names that the autoscalers' charts and Cluster API give their accounts.
const ACCOUNT_WORDS: [&str; 3] = ["karpenter", "cluster-autoscaler", "capi-manager"];
/// These apply what a person wrote, wherever they are installed.
const DEPLOYERS: [&str; 3] = ["argocd", "helm-controller", "kustomize-controller"];

pub fn is_controller(user: &UserInfo, fleet: &Fleet) -> bool {
    let name = user.username.as_deref().unwrap_or_default();
    let Some((namespace, account)) = name
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'))
    else {
        return USER_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    };
    let has_any = |words: [&str; 3]| words.iter().any(|word| account.contains(word));
    let is_built_in =
        account.ends_with("-controller") || ACCOUNTS_IN_KUBE_SYSTEM.contains(&account);
    let mut autoscalers = fleet.controllers.iter().filter(|own| own.driver.is_none());
    (namespace == "kube-system" && is_built_in && !has_any(DEPLOYERS))
        || has_any(ACCOUNT_WORDS)
        || autoscalers.any(|program| program.namespace() == namespace && program.account == account)
}
