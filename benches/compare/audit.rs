//! `audit -f` on a dump of a whole cluster, against `jq` parsing the same file.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use crate::support::{self, *};
use crate::{alternate, compare, generate};

fn dump(path: &Path, nodes: usize) {
    let mut file = std::io::BufWriter::new(std::fs::File::create(path).unwrap());
    write!(
        file,
        "{{\"apiVersion\":\"v1\",\"items\":[{}",
        policy(generate::policy_spec())
    )
    .unwrap();
    let all = generate::cluster(nodes);
    let generated = all
        .iter()
        .flat_map(|series| (0..series.count).map(|index| series.json(index)));
    for object in generate::fixed()
        .iter()
        .map(Value::to_string)
        .chain(generated)
    {
        write!(file, ",\n{object}").unwrap();
    }
    writeln!(file, "],\"kind\":\"List\"}}").unwrap();
    file.into_inner().unwrap().sync_all().unwrap();
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let file = |nodes: usize| folder.path().join(format!("{nodes}.json"));
    for nodes in [500, 5000] {
        dump(&file(nodes), nodes);
    }
    println!(
        "The dump of 5,000 nodes, 150,000 pods and 50,000 volumes has {} MiB.",
        file(5000).metadata().unwrap().len() >> 20
    );
    let measure = |&(program, nodes): &(&str, usize)| {
        let arguments = if program == "jq" {
            &[".items | length"][..]
        } else {
            &["audit", "--fail-on=never", "-o=json", "-f"]
        };
        let started = Instant::now();
        let ran = support::run(
            tool("time")
                .args(["-f", "%M", program])
                .args(arguments)
                .arg(file(nodes)),
            "",
        )
        .ok();
        let seconds = started.elapsed().as_secs_f64();
        if program == "jq" {
            assert_eq!(
                ran.json(),
                4 + generate::cluster(nodes)
                    .iter()
                    .map(|series| series.count)
                    .sum::<usize>()
            );
        } else {
            assert_eq!(
                ran.json()["summary"],
                json!({"errors": generate::stranded(nodes), "warnings": 0, "infos": 0})
            );
        }
        [
            seconds,
            ran.err.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
        ]
    };
    let [ours, tenth] = alternate(3, &[(BINARY, 5000), (BINARY, 500)], measure);
    // Once, since it takes over a minute and most of the machine's memory.
    let jq = measure(&("jq", 5000));
    compare("Time of audit -f, against jq", ours[0], jq[0], "s");
    compare("Peak memory of the same", ours[1], jq[1], "MiB");
    compare(
        "Time of audit -f, against a tenth of the cluster",
        ours[0],
        tenth[0],
        "s",
    );
}
