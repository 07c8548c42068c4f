//! Files that do not tell all, and files that change under a command.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::*;

fn audit(paths: &[&Path], input: &str) -> Ran {
    let mut command = tool(BINARY);
    command.args(["audit", "-o", "json"]);
    for path in paths {
        command.arg("-f").arg(path);
    }
    run(&mut command, input)
}

#[track_caller]
fn is_named_as_unread(ran: &Ran, name: &str) {
    assert!(
        ran.code == 2 && text(&ran.json()["unread"][0]).contains(name),
        "{ran:#?}"
    );
}

#[test]
fn input_that_may_hide_objects_is_named_as_unread_even_beside_a_good_file() {
    let folder = tempfile::tempdir().unwrap();
    let (good, bad) = (
        root().join("tests/cases/healthy.yaml"),
        folder.path().join("dump.yaml"),
    );
    let page = json!({
        "apiVersion": "v1",
        "kind": "PodList",
        "metadata": {"continue": "token"},
        "items": [],
    });
    for text in [
        format!(
            "apiVersion: v1\nitems:\n- {}\n",
            class("c").with(topology(ZONE, &[A]))
        ),
        String::new(),
        "\u{feff}\r\n".to_owned(),
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403}).to_string(),
        page.to_string(),
        volume("v", C).with(json!({"kind": null})).to_string(),
    ] {
        std::fs::write(&bad, &text).unwrap();
        is_named_as_unread(&audit(&[&good, &bad], ""), "dump.yaml");
        is_named_as_unread(&audit(&[&good, folder.path()], ""), "dump.yaml");
        is_named_as_unread(&audit(&[&good, Path::new("-")], &text), "(stdin)");
    }
    is_named_as_unread(
        &audit(&[&good, Path::new("-")], "error: You must be logged in"),
        "(stdin)",
    );
}

#[test]
fn a_linked_folder_is_read_once_even_if_it_leads_in_a_circle() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for name in ["repository", "elsewhere"] {
        std::fs::create_dir(path(name)).unwrap();
    }
    std::fs::write(path("repository/good.json"), class("good").to_string()).unwrap();
    std::fs::write(
        path("elsewhere/bad.json"),
        class("bad")
            .with(json!({"parameters": {"zone": A}}))
            .to_string(),
    )
    .unwrap();
    symlink("../elsewhere", path("repository/linked")).unwrap();
    symlink("../repository", path("elsewhere/back")).unwrap();
    let ran = audit(&[&path("repository")], "");
    assert_eq!(
        (ran.code, &ran.json()["summary"]["errors"], ran.err.as_str()),
        (1, &json!(1), "")
    );

    symlink("../gone", path("repository/dangling")).unwrap();
    is_named_as_unread(&audit(&[&path("repository")], ""), "dangling");
}

#[test]
fn manifests_from_git_say_nothing_of_how_many_nodes_a_pool_has() {
    for others in [vec![], vec![node("system", A), policy(json!({}))]] {
        let objects = json!([vec![driver(), pool("general")], others].concat());
        let violation =
            audit(&[Path::new("-")], &objects.to_string()).ok().json()["violations"][0].clone();
        assert_eq!(violation["rule"], "StartupTaintMissing");
        assert!(
            text(&violation["message"]).contains("replace all of the pool's nodes"),
            "{violation}"
        );
        assert!(!violation.to_string().contains(ALLOW), "{violation}");
    }
}

#[test]
fn fix_leaves_a_file_that_was_saved_while_it_ran() {
    let folder = tempfile::tempdir().unwrap();
    let (file, pipe) = (folder.path().join("class.json"), folder.path().join("pipe"));
    std::fs::write(&file, in_tree("c", json!({})).to_string()).unwrap();
    run(tool("mkfifo").arg(&pipe), "").ok();
    let mut command = tool(BINARY);
    let mut fix = Process::start(
        command.args(["fix", "--write", "-f"]).args([&file, &pipe]),
        folder.path().join("log"),
    );

    // Opening the pipe returns once fix has read the file and turned to the pipe.
    let mut writer = std::fs::File::options().write(true).open(&pipe).unwrap();
    let edited = in_tree("c", json!({"type": "io2"})).to_string();
    std::fs::write(&file, &edited).unwrap();
    serde_json::to_writer(&mut writer, &class("other")).unwrap();
    drop(writer);

    assert_eq!(fix.wait().code(), Some(2));
    assert!(
        fix.log()
            .contains("class.json: cannot save it: it was changed while fix ran"),
        "{}",
        fix.log()
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), edited);
}
