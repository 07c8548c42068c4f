use super::*;
use crate::fixtures::*;

const STORED: &str = include_str!("../../../tests/stored/v1/rescue.json");

fn journal() -> Journal {
    Journal::parse(STORED).unwrap()
}

#[test]
fn the_released_format_is_read_whole() {
    assert_eq!(
        json!(journal()),
        serde_json::from_str::<Value>(STORED).unwrap()
    );
}

#[test]
fn a_journal_that_cannot_be_trusted_is_named_with_its_fault() {
    let folder = tempfile::tempdir().unwrap();
    let file = JournalFile::new(Some(folder.path()), "uid");
    let with = |patch: Value| json!(journal()).with(patch).to_string();
    for (text, fault) in [
        (with(json!({"version": 2})), "format version 2"),
        (with(json!({"step": "Later"})), "step: unknown variant"),
        (with(json!({"copy": {"disk": null}})), "lacks copy.disk"),
        (
            with(json!({"original": {"spec": {"csi": null}}})),
            "not an EBS volume",
        ),
        (STORED[..100].to_owned(), "EOF"),
    ] {
        save_durably(&file.path, &text).unwrap();
        let error = format!("{:#}", file.read().unwrap_err());
        assert!(
            error.contains("uid.json") && error.contains(fault),
            "{error}"
        );
    }
}

#[test]
fn one_run_at_a_time_has_the_journal_and_only_as_it_read_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = JournalFile::new(Some(folder.path()), "uid");
    let _held = file.lock(None).unwrap();
    assert!(
        file.lock(None)
            .unwrap_err()
            .to_string()
            .contains("is running")
    );

    let other = JournalFile::new(Some(folder.path()), "other");
    other.save(&journal()).unwrap();
    assert!(
        other
            .lock(None)
            .unwrap_err()
            .to_string()
            .contains("has changed the journal")
    );
}

#[test]
fn the_disk_that_the_claim_uses_is_never_among_the_leftovers() {
    let mut journal = journal();
    let (old, first) = (journal.original.disk_id(), journal.copy.clone());
    journal.start_over();
    journal.copy = DiskCopy {
        disk: Some("vol-2".to_owned()),
        snapshot: Some("snap-2".to_owned()),
        ..first.clone()
    };
    let mut leftovers = |step: Step| {
        journal.step = step;
        let commands = journal.leftovers().commands();
        commands
            .iter()
            .map(|command| command.split(' ').nth(4).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let (disk, snapshot) = (first.disk.unwrap(), first.snapshot.unwrap());
    assert_eq!(
        leftovers(Step::Done),
        [old.as_str(), &disk, &snapshot, "snap-2"]
    );
    assert_eq!(
        leftovers(Step::Undone),
        ["vol-2", &disk, &snapshot, "snap-2"]
    );
}
