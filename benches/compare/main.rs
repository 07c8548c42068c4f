//! volumeguard's release build beside its peers, on loopback. Run this with `scripts/bench`.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a wrong answer ends the benchmark"
)]
#![allow(
    clippy::wildcard_imports,
    reason = "the tests' support module is a prelude"
)]
#![allow(clippy::cast_precision_loss, reason = "counts here are far below 2^52")]

mod admission;
mod audit;
mod feeder;
mod generate;
mod leader;
mod stranding;
#[path = "../../tests/cluster/support/mod.rs"]
mod support;

const PARTS: [(&str, fn()); 5] = [
    ("admission", admission::run),
    ("audit", audit::run),
    ("fed", leader::fed),
    ("stranding", stranding::run),
    ("stored", leader::stored),
];

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    assert!(
        wanted
            .iter()
            .all(|word| PARTS.iter().any(|(name, _)| name == word)),
        "the parts are {:?}",
        PARTS.map(|(name, _)| name)
    );
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n== {name}");
            part();
        }
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Measures each contender in turn, again and again, and gives each one's median for each figure.
fn alternate<T, const N: usize, const M: usize>(
    rounds: usize,
    contenders: &[T; N],
    measure: impl Fn(&T) -> [f64; M],
) -> [[f64; M]; N] {
    let samples: Vec<_> = (0..rounds)
        .map(|_| contenders.each_ref().map(&measure))
        .collect();
    std::array::from_fn(|contender| {
        std::array::from_fn(|figure| {
            median(
                samples
                    .iter()
                    .map(|round| round[contender][figure])
                    .collect(),
            )
        })
    })
}

fn compare(what: &str, ours: f64, theirs: f64, unit: &str) {
    println!(
        "{what:<58} {ours:>9.3} against {theirs:>9.3} {unit:<4} ratio {:.3}",
        ours / theirs
    );
}

fn peak_mib(process: &support::Process) -> f64 {
    f64::from(process.peak_kib()) / 1024.0
}
