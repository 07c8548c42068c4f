//! moto, which stands in for AWS.

use std::sync::Mutex;

use super::cleaner::SharedServer;
use super::*;

/// Loading moto's models of AWS takes seconds, so tests take turns.
static IDLE: Mutex<Vec<SharedServer>> = Mutex::new(Vec::new());

pub struct Moto {
    pub address: String,
    server: Option<SharedServer>,
}

impl Drop for Moto {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            IDLE.lock().unwrap().extend(self.server.take());
        }
    }
}

impl Moto {
    /// An empty account, which this test has to itself.
    pub fn start() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        let server = idle.unwrap_or_else(|| {
            let mut command = tool("moto_server");
            command
                .args(["-H", "127.0.0.1", "-p", "0"])
                .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
            SharedServer::start(&mut command, "Running on http://")
        });
        let moto = Self {
            address: server.address.clone(),
            server: Some(server),
        };
        moto.call("moto", "/moto-api/reset", "json", "");
        moto.scaling(
            "CreateLaunchConfiguration&LaunchConfigurationName=lc&ImageId=ami-1&InstanceType=m5.\
             large",
        );
        moto
    }

    #[track_caller]
    pub fn call(&self, service: &str, path: &str, content_type: &str, body: &str) -> String {
        let scope = format!(
            "authorization: AWS4-HMAC-SHA256 \
             Credential=test/20260101/us-east-1/{service}/aws4_request, SignedHeaders=host, \
             Signature=0"
        );
        let answer = http(
            &self.address,
            &format!("POST {path}"),
            &[&scope, &format!("content-type: application/{content_type}")],
            body,
        )
        .unwrap();
        assert_eq!(answer.0, 200, "{}", answer.1);
        answer.1
    }

    #[track_caller]
    pub fn scaling(&self, action: &str) -> String {
        self.call(
            "autoscaling",
            "/",
            "x-www-form-urlencoded",
            &format!("Version=2011-01-01&Action={action}"),
        )
    }

    /// A group at size zero.
    pub fn add_group(&self, name: &str, zone: &str, tags: &[(&str, &str)]) {
        let tags = tags.iter().zip(1..).map(|((key, value), n)| {
            format!("&Tags.member.{n}.Key={key}&Tags.member.{n}.Value={value}")
        });
        self.scaling(&format!(
            "CreateAutoScalingGroup&AutoScalingGroupName={name}&LaunchConfigurationName=lc&\
             MinSize=0&MaxSize=5&DesiredCapacity=0&AvailabilityZones.member.1={zone}{}",
            tags.collect::<String>()
        ));
    }
}
