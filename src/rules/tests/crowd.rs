//! Random clusters with many Pending pods that differ from each other in one thing at a time.

use fastrand::Rng;

use crate::fixtures::*;

const HOSTNAME: &str = "kubernetes.io/hostname";
const NODES: usize = 12;

struct Crowd {
    rng: Rng,
    objects: Vec<Value>,
}

pub fn crowd(seed: u64) -> Vec<Value> {
    let mut crowd = Crowd {
        rng: Rng::with_seed(seed),
        objects: vec![
            driver().with(template(json!({"tolerations": dedicated("a")}))),
            class("gp3"),
            class("zonal").with(topology(ZONE, &[B])),
            class("local").with(json!({"provisioner": "kubernetes.io/no-provisioner"})),
        ],
    };
    let has_pools = crowd.chance(50);
    crowd.add_groups(has_pools);
    for index in 0..NODES {
        crowd.add_node(index, has_pools);
    }
    let mut traits = [0; 9];
    for index in 0..60 {
        let changed = crowd.rng.usize(..traits.len());
        traits[changed] = if crowd.chance(50) {
            0
        } else {
            crowd.rng.usize(..100)
        };
        crowd.add_pod(&format!("p{index:02}"), traits, index % 2 == 0);
    }
    crowd.objects
}

fn one_of<const N: usize>(choice: usize, options: [Value; N]) -> Value {
    options.into_iter().nth(choice % N).unwrap()
}

impl Crowd {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn some_node(&mut self) -> String {
        format!("n{:02}", self.rng.usize(..=NODES))
    }

    fn add_groups(&mut self, has_pools: bool) {
        let mut declared = Vec::new();
        for index in 0..4 {
            let (name, taints) = (format!("g{index}"), self.chance(30).then(|| dedicated("a")));
            let zones = self.pick(&[&[A][..], &[B], &[A, B], &[A, B, C]]);
            let tier = json!({"tier": (index % 2).to_string()});
            if has_pools {
                let limits = self.chance(40).then(|| json!({"cpu": 4}));
                let patch = json!({"limits": limits, "template": {"metadata": {"labels": tier}}});
                let pool = pool(&name).with(in_zones(zones)).with(spec(patch));
                self.objects
                    .push(pool.with(template(json!({"taints": taints}))));
            } else {
                let sizes = json!({"name": name, "zones": zones, "maxSize": self.pick(&[3, 9])});
                declared.push(sizes.with(json!({"labels": tier, "taints": taints})));
            }
        }
        self.objects.extend([
            policy(static_groups(declared.into())),
            node_class("default", &[A, B, C]),
            if has_pools {
                karpenter("v1.14.0")
            } else {
                autoscaler("v1.34.0")
            },
        ]);
    }

    fn add_node(&mut self, index: usize, has_pools: bool) {
        let (name, group) = (format!("n{index:02}"), format!("g{}", index % 4));
        let (zone, tier) = (
            self.pick(&[A, B]),
            (index % 2) ^ usize::from(self.chance(15)),
        );
        let own = json!({"tier": tier.to_string(), EBS_ZONE: self.chance(80).then_some(zone)});
        let taints = [
            json!(null),
            json!(null),
            dedicated("a"),
            dedicated("b"),
            json!([ebs_taint()]),
        ];
        let state = json!({"taints": one_of(self.rng.usize(..5), taints), "unschedulable": self.chance(15)});
        let node = node(&name, zone)
            .with(labels(own))
            .with(if has_pools {
                in_pool(&group)
            } else {
                in_group(&group)
            })
            .with(
                json!({"spec": state, "status": {"allocatable": {"cpu": self.pick(&["4", "16"])}}}),
            )
            .with(if self.chance(20) { young() } else { json!({}) });
        let csi = csi_node(&name, self.pick(&[1, 3, 25]));
        self.objects.extend([node, csi]);
        if self.chance(30) {
            let local = json!({
                "storageClassName": "local",
                "csi": null,
                "claimRef": self.chance(20).then(|| json!({"name": "p07-2"})),
                "capacity": {"storage": self.pick(&["1Gi", "5Gi"])},
            });
            let disk = labels(json!({"disk": self.pick(&["fast", "slow"])}));
            let free = volume(&name, "")
                .with(pinned_to(HOSTNAME, &name))
                .with(disk);
            self.objects
                .push(free.with(json!({"spec": local, "status": null})));
        }
    }

    /// Adds the claim, and its volume if it has one.
    fn add_claim(&mut self, name: &str, choice: usize) {
        let selected = annotations(json!({"volume.kubernetes.io/selected-node": self.some_node()}));
        let local = |patch: Value| new_claim(name, "local").with(spec(patch));
        let once = spec(json!({"accessModes": ["ReadWriteOncePod"]}));
        let objects = match choice % 12 {
            0 => vec![volume(name, A), claim(name)],
            1 => vec![volume(name, B), claim(name).with(once)],
            2 => vec![volume(name, C), claim(name)],
            3 => vec![in_tree_volume(name, A), claim(name)],
            4 => vec![volume(name, A).with(pinned_to(EBS_ZONE, A)), claim(name)],
            5 => vec![
                volume(name, "").with(pinned_to(HOSTNAME, &self.some_node())),
                claim(name),
            ],
            6 => vec![new_claim(name, "gp3")],
            7 => vec![new_claim(name, "zonal")],
            8 => vec![new_claim(name, "gp3").with(selected)],
            9 => vec![local(json!({}))],
            10 => vec![local(
                json!({"resources": {"requests": {"storage": "2Gi"}}}),
            )],
            _ => vec![local(
                json!({"selector": {"matchLabels": {"disk": "fast"}}}),
            )],
        };
        self.objects.extend(objects);
    }

    fn selection(&mut self, choice: usize) -> Value {
        let node = self.some_node();
        let naming = |part: &str, key: &str| {
            node_affinity(&json!([{part: [requirement(key, "In", &[&node])]}]))
        };
        let tier = |tier: &str| json!({"nodeSelector": {"tier": tier}});
        one_of(
            choice,
            [
                json!({}),
                tier("0"),
                tier("1"),
                naming("matchExpressions", HOSTNAME),
                naming("matchFields", "metadata.name"),
            ],
        )
    }

    fn add_pod(&mut self, name: &str, traits: [usize; 9], is_placed: bool) {
        let [
            first,
            second,
            app,
            selection,
            tolerance,
            size,
            domains,
            spread,
            port,
        ] = traits;
        let mut claims = vec![format!("{name}-1")];
        self.add_claim(&claims[0], first);
        if second % 3 == 1 {
            claims.push(format!("{name}-2"));
            self.add_claim(&claims[1], second / 3);
        } else if second % 6 == 2 {
            claims.push("p00-1".to_owned());
        }
        let selection = self.selection(selection);
        let (own, all) = (
            json!([{"key": name, "operator": "Exists"}]),
            json!([{"operator": "Exists"}]),
        );
        let container = json!({
            "resources": {"requests": {"cpu": (["100m", "2", "8", "20"][size % 4])}},
            "ports": (port % 4 == 1).then(|| json!([{"hostPort": 80}])),
        });
        let fields = json!({
            "tolerations": one_of(tolerance, [own, dedicated("a"), dedicated("b"), dedicated("c"), all]),
            "containers": [container],
            "priority": if port % 7 == 2 { -20 } else { 0 },
        });
        let pod = pod(name, &claims.iter().map(String::as_str).collect::<Vec<_>>())
            .with(labels(
                json!({"app": (["web", "db"][app % 2]), "hash": (app % 3).to_string()}),
            ))
            .with(spec(
                fields.with(selection).with(of_other_pods(domains, spread)),
            ));
        let leaving = json!({"metadata": {"deletionTimestamp": self.chance(10).then_some(NOW)}});
        let state = match (is_placed, self.chance(20)) {
            (true, _) => on(&self.some_node()).with(leaving),
            (false, true) => young(),
            (false, false) => json!({}),
        };
        self.objects.push(pod.with(state));
    }
}

fn of_other_pods(domains: usize, spread: usize) -> Value {
    let key = |choice: usize| [ZONE, HOSTNAME, "tier", EBS_ZONE][choice / 3 % 4];
    let term = |choice: usize| {
        json!({
            "topologyKey": key(choice),
            "labelSelector": {"matchLabels": {"app": (["web", "db"][choice / 12 % 2])}},
            "matchLabelKeys": (choice > 60).then_some(["hash"]),
        })
    };
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term(domains)]});
    let constraint = |choice: usize| {
        let policy = choice.is_multiple_of(2).then_some("Honor");
        term(choice)
            .with(json!({"maxSkew": 1, "minDomains": choice % 5, "nodeTaintsPolicy": policy}))
    };
    let affinity = [
        json!({}),
        json!({"podAntiAffinity": required}),
        json!({"podAffinity": required}),
    ];
    let constraints = [
        json!([]),
        json!([constraint(spread)]),
        json!([constraint(spread), constraint(spread + 3)]),
    ];
    json!({"affinity": one_of(domains, affinity), "topologySpreadConstraints": one_of(spread, constraints)})
}
