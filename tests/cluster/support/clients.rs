//! The ways in which people apply a manifest.

use super::*;

#[derive(Clone, Copy, Debug)]
pub enum Client {
    /// Client-side apply.
    Kubectl,
    ServerSide,
    Replace,
    Helm,
    /// As Helm 3 did, and Helm 4 does for a release that Helm 3 made.
    HelmLegacy,
    /// Server-side apply under Terraform's field manager, whose objects get no new change.
    Terraform,
}

/// Those whose objects are mutated.
pub const CLIENTS: [Client; 5] = [
    Client::Kubectl,
    Client::ServerSide,
    Client::Replace,
    Client::Helm,
    Client::HelmLegacy,
];

impl Client {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn apply(self, cluster: &Cluster, manifests: &[Value]) -> Ran {
        let yaml = manifests
            .iter()
            .map(|manifest| serde_saphyr::to_string(manifest).unwrap())
            .collect::<Vec<_>>()
            .join("---\n");
        match self {
            Self::Kubectl => cluster.sh("kubectl apply -f -", &yaml),
            Self::ServerSide => cluster.sh("kubectl apply --server-side -f -", &yaml),
            Self::Terraform => cluster.sh(
                "kubectl apply --server-side --field-manager Terraform -f -",
                &yaml,
            ),
            Self::Replace if cluster.get(&manifests[0]).is_null() => {
                cluster.sh("kubectl create -f -", &yaml)
            }
            Self::Replace => cluster.sh("kubectl replace -f -", &yaml),
            Self::Helm | Self::HelmLegacy => {
                let chart = cluster.path(&self.name());
                std::fs::create_dir_all(chart.join("templates")).unwrap();
                std::fs::write(
                    chart.join("Chart.yaml"),
                    "{apiVersion: v2, name: user, version: 1.0.0}",
                )
                .unwrap();
                std::fs::write(chart.join("templates/all.yaml"), yaml).unwrap();
                let server_side = matches!(self, Self::Helm);
                cluster.sh(
                    &format!(
                        "helm upgrade --install {} {} --server-side={server_side}",
                        self.name(),
                        chart.display()
                    ),
                    "",
                )
            }
        }
    }

    /// Applies manifests that were applied before, and asserts that nothing changes and no change
    /// is announced.
    #[track_caller]
    pub fn apply_again(self, cluster: &Cluster, manifests: &[Value]) {
        // `kubectl replace` and Helm may rewrite their own entry in managedFields, which takes a
        // new version.
        let bookkeeping = match self {
            Self::Kubectl | Self::ServerSide | Self::Terraform => json!({}),
            _ => json!({"metadata": {"managedFields": null, "resourceVersion": null}}),
        };
        let stored = || {
            manifests
                .iter()
                .map(|manifest| cluster.get(manifest).with(bookkeeping.clone()))
                .collect::<Vec<_>>()
        };
        let before = stored();
        let said = self.apply(cluster, manifests).ok().err;
        assert!(!said.contains("volumeguard: set"), "{self:?}: {said}");
        for (after, before) in stored().iter().zip(&before) {
            assert_eq!(after, before, "{self:?}");
        }
    }
}
