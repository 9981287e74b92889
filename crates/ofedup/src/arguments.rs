use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, Parser, Subcommand};
use ofedup_model::{NodeSet, names};
use ofedup_plan::CONSENTS;

#[derive(Parser)]
#[command(version, about, max_term_width = 80)]
#[command(after_help = "\
A first rollout:
  ofedup build       build the stacks in ofedup.toml and publish them
  ofedup plan        see what would change, and what that would break
  ofedup rollout     one canary, then the rest; a node that fails is put back

Exit status: 0 fine, 1 a fault, 2 bad input, 3 unreachable or unknown.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The cluster file; ofedup.lock lies beside it
    #[arg(short, long, global = true, default_value = "ofedup.toml")]
    pub file: PathBuf,
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Give this file to ssh as -F
    #[arg(long, global = true, value_name = "FILE", env = "OFEDUP_SSH_CONFIG")]
    pub ssh_config: Option<PathBuf>,
    /// The most connections to have open at once
    #[arg(long, global = true, value_name = "N", default_value = "64")]
    pub fanout: NonZeroUsize,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say whether modprobe would succeed after a fresh boot, and if not, why
    #[command(after_help = "Examples:\n  ofedup will-load ib_core rpcrdma\n  ofedup will-load -w \
                      'node[1-16]' --kernel 6.1.0-50-amd64 ko2iblnd")]
    WillLoad(WillLoad),
    /// Show kernels, the boot default, the installed stack and RDMA ports
    Inspect(Look),
    /// Lock, build and verify each stack, and publish it as an apt repository
    Build(Build),
    /// Show what a rollout would change on each node, and what that would break
    Plan(Plan),
    /// Install the built stacks: a canary first, with a reboot and a gate for each node
    #[command(
        after_help = "Examples:\n  ofedup rollout\n  ofedup rollout -g compute --canary node7 \
                      --max-out 4 --yes"
    )]
    Rollout(Rollout),
    /// Undo the latest rollout, finished or not, from what each node has kept
    Rollback(Rollback),
    /// Show which stack each node has, and where a run stands
    Status(Nodes),
    /// Rehearse on virtual machines
    #[command(subcommand)]
    Lab(Lab),
    /// What runs on a node
    #[command(subcommand, hide = true)]
    Agent(Agent),
}

#[derive(Args)]
#[command(next_help_heading = "Which nodes")]
pub struct Nodes {
    /// A node set, such as 'compute-0-[1-16]'
    #[arg(short = 'w', long, value_name = "NODESET", group = "target")]
    pub nodes: Option<NodeSet>,
    /// A group of the cluster file
    #[arg(short, long, value_name = "NAME", group = "target")]
    pub group: Option<String>,
    /// Every node of the cluster file
    #[arg(long, group = "target")]
    pub all: bool,
    /// Leave these nodes out
    #[arg(short = 'x', long, value_name = "NODESET")]
    pub exclude: Option<NodeSet>,
}

#[derive(Args)]
pub struct Look {
    #[command(flatten)]
    pub nodes: Nodes,
    /// An image or a captured tree, instead of this machine
    #[arg(long, value_name = "DIR", group = "target", conflicts_with = "exclude")]
    pub root: Option<PathBuf>,
}

#[derive(Args)]
pub struct WillLoad {
    /// Names or aliases, as for modprobe
    #[arg(required = true, value_name = "MODULE")]
    pub modules: Vec<String>,
    /// The kernel to judge [default: the one that boots next]
    #[arg(long, value_name = "RELEASE", value_parser = release)]
    pub kernel: Option<String>,
    /// The kernel's command line [default: that of its boot entry]
    #[arg(long, allow_hyphen_values = true)]
    pub cmdline: Option<String>,
    #[command(flatten)]
    pub look: Look,
}

#[derive(Args)]
pub struct Build {
    /// Build only this stack; may be repeated
    #[arg(long, value_name = "NAME")]
    pub stack: Vec<String>,
    /// Pin the kernel's packages and downloads afresh
    #[arg(long, conflicts_with = "locked")]
    pub update: bool,
    /// Stop if any input is not as the lock has it
    #[arg(long)]
    pub locked: bool,
    /// Add a signing key to a repository whose key is lost
    #[arg(long)]
    pub new_key: bool,
}

#[derive(Args)]
pub struct Plan {
    /// Go ahead despite this rule; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = CONSENTS)]
    pub allow: Vec<String>,
    /// The node to go first, for each stack [default: the first with an active port]
    #[arg(long, value_name = "NODESET")]
    pub canary: Option<NodeSet>,
    #[command(flatten)]
    pub nodes: Nodes,
}

#[derive(Args)]
pub struct Run {
    /// Do not ask; needed without a terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Nodes to change at once after the first [default: the cluster file's, or 1]
    #[arg(long, value_name = "N")]
    pub max_out: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct Rollout {
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub plan: Plan,
}

#[derive(Args)]
pub struct Rollback {
    /// Undo the rollout of this lock [default: those of the latest run]
    #[arg(long, value_name = "LOCK_ID")]
    pub lock: Option<String>,
    /// Undo nothing: release nodes that you have mended by hand
    #[arg(long, requires = "nodes", conflicts_with_all = ["lock", "group", "all"])]
    pub abandon: bool,
    /// Go ahead despite this rule; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = CONSENTS)]
    pub allow: Vec<String>,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub nodes: Nodes,
}

#[derive(Subcommand)]
pub enum Lab {
    /// Start a virtual machine for each node, and write an ssh configuration for them
    Up {
        /// Use KVM where it works, insist on it, or emulate
        #[arg(long, default_value = "auto", env = "OFEDUP_LAB_ACCEL")]
        #[arg(value_parser = ["auto", "kvm", "tcg"])]
        accel: String,
        #[command(flatten)]
        nodes: Nodes,
    },
    /// Open a shell on a lab node, or run a command there
    Ssh {
        node: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Stop the machines and remove their disks
    Down,
    #[command(hide = true)]
    Supervise,
}

#[derive(Subcommand)]
pub enum Agent {
    Serve,
    Work { run: String },
    Rescue { run: String },
}

fn release(text: &str) -> Result<String, &'static str> {
    if names::is_plain(text) {
        Ok(text.to_owned())
    } else {
        Err("expected a kernel release, as `uname -r` prints it")
    }
}
