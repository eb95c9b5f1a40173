//! How the action for GitHub gets its command.
#![cfg(target_os = "linux")]

mod common;

use std::process::Command;

use common::{Ended, Sandbox, root};

#[test]
fn the_archive_of_a_release_is_used_if_it_exists_and_runs() {
    let sandbox = Sandbox::new();
    let name = format!("qconform-{}-unknown-linux-gnu", std::env::consts::ARCH);
    for (tag, script) in [("v1", "#!/bin/sh\necho qconform 1\n"), ("v2", "#!/bin/sh\nexit 127\n")] {
        sandbox.write(format!("{name}/qconform"), script);
        let archive = sandbox
            .write(format!("server/owner/qconform/releases/download/{tag}/{name}.tar.gz"), "");
        let mut tar = Command::new("tar");
        tar.arg("--mode=755").arg("-czf").arg(archive).arg(&name).current_dir(sandbox.path());
        assert!(tar.status().unwrap().success());
    }
    for (tag, is_used) in [("v1", true), ("v2", false), ("main", false), ("", false)] {
        let mut install = Command::new(root().join("action/install.sh"));
        install.arg("download").env("ACTION_REPOSITORY", "owner/qconform").env("ACTION_REF", tag);
        install.env("GITHUB_SERVER_URL", format!("file://{}", sandbox.join("server").display()));
        install
            .env("GITHUB_OUTPUT", sandbox.write("output", ""))
            .env("RUNNER_TEMP", sandbox.path());
        Ended::from(install.output().unwrap()).exits(0);
        assert_eq!(sandbox.read("output") == "found=true\n", is_used, "{tag}");
        assert_eq!(sandbox.join("qconform/bin/qconform").exists(), is_used, "{tag}");
    }
}
