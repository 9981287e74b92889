//! The options of every command, and what follows from them: which cluster file is read, whether
//! the command is aimed at the lab, and how the nodes are reached.

mod aim;
mod brakes;
mod fleet;
mod ownership;
pub mod route;
mod without_file;

use std::{num::NonZeroUsize, path::PathBuf, sync::OnceLock};

use anyhow::Result;
use clap::{Args, builder::FalseyValueParser};

use brakes::Brakes;
use fleet::Fleet;
pub use fleet::Looking;
use ownership::FoundFile;

const DEFAULT_FILE: &str = "ofedup.toml";

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The cluster file; ofedup.lock lies beside it
    #[arg(short, long, global = true, default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    #[arg(skip)]
    pub is_file_named: bool,
    #[arg(skip)]
    found_file: FoundFile,
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Act on the lab's nodes, and leave the real cluster and its scheduler alone
    #[arg(long, global = true, env = "OFEDUP_LAB", value_parser = FalseyValueParser::new())]
    pub lab: bool,
    #[arg(skip)]
    brakes: Brakes,
    #[arg(skip)]
    found_lab_config: OnceLock<Option<PathBuf>>,
    /// Give this file to ssh as -F
    #[arg(long, global = true, value_name = "FILE", env = "OFEDUP_SSH_CONFIG")]
    pub ssh_config: Option<PathBuf>,
    /// Run this in the place of ssh, with ssh's arguments after it
    #[arg(long, global = true, value_name = "COMMAND", env = "OFEDUP_SSH_COMMAND")]
    pub ssh_command: Option<String>,
    /// Reach the nodes through these hosts, as ssh -J does
    #[arg(long, global = true, value_name = "HOSTS", env = "OFEDUP_JUMP")]
    pub jump: Option<String>,
    /// Download nothing; ssh to the nodes is the only connection
    #[arg(long, global = true, env = "OFEDUP_OFFLINE", value_parser = FalseyValueParser::new())]
    pub offline: bool,
    /// The most connections to have open at once
    #[arg(long, global = true, value_name = "N", default_value = "64", value_parser = at_least_one)]
    fanout: NonZeroUsize,
    /// In a command that only looks, give up on a node after this long [default: 60; in the lab 600]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    node_timeout: Option<u64>,
    #[arg(skip)]
    fleet: Fleet,
    /// Log each program and each request to a node on standard error, as OFEDUP_LOG=debug does
    #[arg(long, global = true)]
    pub debug: bool,
}

fn at_least_one(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected a whole number from 1")
}

impl Global {
    /// Checks who owns the cluster file, and finds a brake its recorded copy. It must come before
    /// anything reads the file.
    pub fn prepare(&self, is_brake: bool) -> Result<()> {
        if !self.is_file_named {
            self.found_file.check(&self.file, is_brake)?;
        }
        if is_brake { brakes::prepare(self) } else { Ok(()) }
    }

    /// Whether a command that can do without a cluster file is to read one.
    pub fn wants_cluster_file(&self) -> bool {
        self.file.exists() || self.file.as_os_str() != DEFAULT_FILE
    }
}
