//! The calls that a rescue makes, and the ways to answer one.

use crate::support::*;

/// A call, by words in its first line or its body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point(pub &'static str, pub &'static str);

pub const PROTECT: Point = Point("PATCH ", "reclaimPolicy");
pub const SNAPSHOT: Point = Point("POST ", "Action=CreateSnapshot");
pub const DISK: Point = Point("POST ", "Action=CreateVolume");
pub const DELETE: Point = Point("DELETE ", "");
pub const LIFT: Point = Point("PATCH ", r#""finalizers":null"#);
pub const CREATE: Point = Point("POST /api/v1/persistentvolumes", "");
pub const RELEASE: Point = Point("PATCH ", r#""volumeguard.dev/rescue":null"#);

impl Point {
    pub fn is(self, call: &Intercepted) -> bool {
        call.head.starts_with(self.0) && call.body.contains(self.1) && !is_dry_run(call)
    }
}

pub fn is_dry_run(call: &Intercepted) -> bool {
    call.head.contains("dryRun")
        || call.body.contains("dryRun")
        || call.body.contains("DryRun=true")
}

/// Answers as AWS or the API server does for want of a permission.
pub fn refuse(call: Intercepted) {
    let of_aws = "<Response><Errors><Error><Code>UnauthorizedOperation</Code>\
                  <Message>No</Message></Error></Errors></Response>";
    let status = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "No"});
    let body = if call.body.starts_with("Action=") {
        of_aws.to_owned()
    } else {
        status.to_string()
    };
    // Its caller may have been killed.
    _ = call.answer(403, &body);
}

pub fn pass(call: Intercepted) {
    std::thread::spawn(|| call.forward());
}

/// Answers a watch as the API server does once its history has expired.
pub fn without_history(call: Intercepted, _: u32) {
    let expired =
        json!({"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": 410}});
    if call.head.contains("watch=true") {
        _ = call.answer(200, &format!("{expired}\n"));
    } else {
        pass(call);
    }
}

pub fn in_another_account(mut call: Intercepted, _: u32) {
    call.head = call
        .head
        .replacen("\r\n", "\r\nx-moto-account-id: 111111111111\r\n", 1);
    pass(call);
}
