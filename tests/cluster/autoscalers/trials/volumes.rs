//! A trial's volumes, of each key and age.

use super::*;

impl Trial {
    /// Returns their names.
    pub(super) fn add_claims(&mut self) -> Vec<String> {
        let count = if self.chance(10) { 2 } else { 1 };
        (0..count).map(|_| self.add_claim()).collect()
    }

    fn add_claim(&mut self) -> String {
        let name = self.fresh_name();
        let zone = if self.chance(3) { D } else { self.zone() };
        let zones = if self.chance(72) {
            self.add_bound_claim(&name, zone)
        } else {
            self.add_new_claim(&name, zone)
        };
        self.usable_zones.retain(|zone| zones.contains(zone));
        name
    }

    /// Returns the zones where it can be used.
    fn add_bound_claim(&mut self, name: &str, zone: &'static str) -> Vec<&'static str> {
        let key = self.pick(&[ZONE, ZONE, EBS_ZONE, BETA_ZONE]);
        let term = |zone: &str| json!({"matchExpressions": [requirement(key, "In", &[zone])]});
        let old_labels = labels(
            json!({BETA_ZONE: zone, "failure-domain.beta.kubernetes.io/region": "us-east-1"}),
        );
        let volume = match self.rng.u8(..40) {
            0..24 => volume(name, zone).with(pinned_to(key, zone)),
            24..35 => in_tree_volume(name, zone)
                .with(pinned_to(self.pick(&[ZONE, BETA_ZONE]), zone))
                .with(old_labels),
            35 => in_tree_volume(name, zone)
                .with(spec(json!({
                    "nodeAffinity": null,
                })))
                .with(old_labels),
            36 | 37 => {
                let terms = json!({"nodeSelectorTerms": [term("us-east-1e"), term(zone)]});
                volume(name, zone).with(spec(json!({"nodeAffinity": {"required": terms}})))
            }
            _ => volume(name, zone).with(json!({
                "metadata": {
                    "deletionTimestamp": "2025-01-01T00:00:00Z",
                    "finalizers": ["kubernetes.io/pv-protection"],
                },
            })),
        };
        self.objects.extend([volume, claim(name)]);
        vec![zone]
    }

    fn add_new_claim(&mut self, name: &str, zone: &'static str) -> Vec<&'static str> {
        let key = self.pick(&[ZONE, ZONE, EBS_ZONE, BETA_ZONE]);
        let term = |zone: &str| json!({"matchLabelExpressions": [{"key": key, "values": [zone]}]});
        let (class, zones) = match self.rng.u8(..20) {
            0..6 => (class(name), vec![A, B, C, D]),
            6..11 => (
                class(name).with(topology(key, &[zone, "us-east-1e"])),
                vec![zone],
            ),
            11..14 => (
                class(name).with(json!({"allowedTopologies": [term("us-east-1e"), term(zone)]})),
                vec![zone],
            ),
            14..16 => (
                in_tree(name, json!({})).with(topology(BETA_ZONE, &[zone])),
                vec![zone],
            ),
            16 => (class(name).with(immediate()), vec![]),
            _ => (
                class(name).with(json!({"provisioner": "kubernetes.io/no-provisioner"})),
                vec![A, B, C, D],
            ),
        };
        self.objects.extend([class, new_claim(name, name)]);
        zones
    }
}
