use crate::api::Severity;
use crate::remedy::Remedy;
use crate::rules::{Check, Context, Findings, Rule, Subject};

pub const RULE: Rule = Rule {
    name: "ApiVersionUnserved",
    subject: Subject::Several,
    severity: "warning",
    symptom: "An apply fails with `no matches for kind`.",
    cause: "A manifest of a class, a pool, a node class or a workload with volumes has an API \
         version that no supported Kubernetes or Karpenter accepts. Only files can have this \
         fault.",
    remedy: "Use the version that is served.",
    needs: &[],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for (kind, meta, api_version) in &cx.workloads.unserved {
        let served = kind.api_names();
        let better = format!("{}/{}", served.group, served.versions[0]);
        findings.subject = Subject::Object(*kind);
        let object = meta.reference(kind.name());
        let message = format!(
            "{object} has the apiVersion {api_version}, which no supported server accepts."
        );
        let remedy = Remedy::new(format!("Write it for {}.", better.trim_start_matches('/')));
        findings.report(meta, Severity::Warning, message, remedy);
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn at(version: &str) -> Value {
        json!({"apiVersion": version})
    }

    #[test]
    fn it_fires_for_a_version_that_was_removed_or_never_existed() {
        for (object, version, better) in [
            (class("old"), "storage.k8s.io/v1beta1", "storage.k8s.io/v1."),
            (class("old"), "v1", "storage.k8s.io/v1."),
            (
                deployment("old", &["data"]),
                "extensions/v1beta1",
                "apps/v1.",
            ),
            (pool("old"), "karpenter.sh/v1alpha5", "karpenter.sh/v1."),
        ] {
            assert!(
                RULE.fires(&[object.with(at(version))], "old", Warning)
                    .remedy
                    .ends_with(better)
            );
        }
    }

    #[test]
    fn it_is_quiet_for_what_some_server_accepts_or_has_accepted() {
        let stored = json!({"metadata": {"uid": "08d3b55f-1b2c-4d3e-8f4a-5b6c7d8e9f00"}});
        RULE.is_quiet(&[
            pool("beta").with(at("karpenter.sh/v1beta1")),
            pool("future").with(at("karpenter.sh/v2")),
            class("dumped")
                .with(at("storage.k8s.io/v1beta1"))
                .with(stored),
        ]);
    }
}
