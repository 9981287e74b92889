//! A scratch directory to run the binary in.

use std::{fs, path::PathBuf, process::Command};

use ofedup_os::{
    files,
    process::{CommandExt, command},
};
use serde_json::Value;

use crate::{binary, target_tmp};

/// A directory that is removed when the test ends.
pub struct Directory(pub tempfile::TempDir);

impl Directory {
    /// Makes one with these files, each given as its name and its content.
    pub fn with(files: &[(&str, &str)]) -> Self {
        Self(tempfile::tempdir().unwrap()).filled(files)
    }

    /// The same for a test that mounts over `/tmp`.
    pub fn outside_tmp(files: &[(&str, &str)]) -> Self {
        Self(tempfile::tempdir_in(target_tmp()).unwrap()).filled(files)
    }

    fn filled(self, files: &[(&str, &str)]) -> Self {
        files.iter().for_each(|(name, content)| self.write(name, content));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        files::write(&self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// Runs a script here, which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) {
        self.output(script);
    }

    /// Runs a script here, and returns what it prints.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        command("sh").args(["-ec", script]).current_dir(self.0.path()).run().unwrap()
    }

    /// The binary with these arguments, which are split at blanks. It keeps its keys here too.
    pub fn command(&self, arguments: &str) -> Command {
        let mut ofedup = command(binary());
        ofedup.args(arguments.split(' ')).current_dir(self.0.path());
        ofedup.env("XDG_DATA_HOME", self.path(".data"));
        ofedup
    }

    /// Runs the binary, and returns its exit status and its standard output.
    pub fn run(&self, arguments: &str) -> (i32, String) {
        let finished = self.command(arguments).finish().unwrap();
        (finished.status.code().unwrap(), finished.stdout)
    }

    /// Runs the binary with `--json`, and expects the exit status `code`.
    #[track_caller]
    pub fn json(&self, code: i32, arguments: &str) -> Value {
        let (actual, printed) = self.run(&format!("{arguments} --json"));
        assert_eq!(actual, code, "{arguments}: {printed}");
        let object: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(object["schema"], 1);
        object
    }
}
