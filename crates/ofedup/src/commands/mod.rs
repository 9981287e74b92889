//! The command line. Each command has a module, with its arguments and its report.

mod agent;
mod apply;
mod bandwidth;
mod build;
pub mod controller;
mod diff;
mod doctor;
mod explain;
mod fabric;
mod fetch;
mod firmware;
mod future_time;
mod gc;
mod generate;
mod guard;
mod history;
mod image;
mod init;
mod inspect;
mod is_active;
mod lab;
mod log;
mod matrix;
mod net;
mod outdated;
mod plan;
mod render;
mod repo;
mod resolve;
mod rollback;
mod run;
mod sriov;
mod status;
mod steer;
mod test;
mod will_load;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};
use ofedup_inventory::node_set;
use ofedup_lifecycle::Control;
use ofedup_model::{BadInput, NodeSet};
use ofedup_project::Destination;

use crate::{
    global::{Global, Looking},
    report::{Output, Status, progress},
    targets::Subjects,
};
use controller::Steering;

#[derive(Parser)]
#[command(version, about, max_term_width = 80)]
#[command(after_help = "\
A first look, which needs no configuration and changes no setting:
  ofedup doctor      what is wrong now, and what will be after the next boot

A first rollout:
  ofedup init -w ... draft ofedup.toml from what the nodes run
  ofedup build       build the stacks in ofedup.toml and publish them
  ofedup plan        see what would change, and what that would break
  ofedup rollout     one canary, then the rest; a compute node that fails goes back

Exit status: 0 fine, 1 a fault, 2 bad input, 3 unreachable or unknown.")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub global: Global,
}

impl Arguments {
    /// Parses those of this process.
    pub fn read() -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches()?;
        let mut arguments = Self::from_arg_matches(&matches)?;
        arguments.global.is_file_named =
            matches.value_source("file") == Some(ValueSource::CommandLine);
        Ok(arguments)
    }

    /// Whether this process is the agent that answers a controller.
    pub fn answers_controller(&self) -> bool {
        matches!(self.command, Command::Agent(agent::Agent::Serve))
    }
}

#[derive(Subcommand)]
enum Command {
    /// Find what is wrong with the RDMA stack, now and after the next boot
    #[command(
        after_help = "Examples:\n  ofedup doctor\n  ofedup doctor -w 'node[1-16]'\n  ofedup \
                      doctor --root /srv/images/compute --fail-on warning"
    )]
    Doctor(doctor::Doctor),
    /// Describe the rule that a finding names, or list all rules
    #[command(after_help = "Example:\n  ofedup explain stale-initramfs")]
    Explain {
        #[arg(value_parser = explain::any_rule)]
        rule: Option<ofedup_model::RuleId>,
    },
    /// Say whether modprobe would succeed after a fresh boot, and if not, why
    #[command(after_help = "Examples:\n  ofedup will-load ib_core rpcrdma\n  ofedup will-load -w \
                      'node[1-16]' --kernel 6.1.0-50-amd64 ko2iblnd")]
    WillLoad(will_load::WillLoad),
    /// Show adapters, kernels, and the stack that is installed, loaded and next to boot
    #[command(
        after_help = "Examples:\n  ofedup inspect\n  ofedup inspect -w 'node[1-4]' --format ibstat"
    )]
    Inspect(inspect::Inspect),
    /// Compare two nodes, images or saved snapshots
    #[command(
        after_help = "Examples:\n  ofedup diff node1 node2\n  ofedup inspect -w node1 --save \
                      before.json\n  ofedup diff before.json node1"
    )]
    Diff(diff::Diff),
    /// Exit 0 if the stack is loaded, its service is active and a port is up
    #[command(after_help = "Example:\n  ofedup is-active -w 'node[1-16]'")]
    IsActive(Subjects),
    /// Look at the adapters' firmware
    #[command(subcommand)]
    Firmware(firmware::Action),
    /// Find bad cables, slow links and duplicate addresses in the InfiniBand fabric
    #[command(
        after_help = "Examples:\n  ofedup fabric -w node1 --save before.txt\n  ofedup fabric \
                      -w node1 --since before.txt\n  ofedup fabric --from dump.txt --html fabric.html\n  \
                      ofedup fabric --from links.txt errors.txt --since errors-before.txt"
    )]
    Fabric(fabric::Fabric),
    /// Measure every active port with perftest, and name the slow ones
    #[command(after_help = "Examples:\n  ofedup bandwidth -w 'node[1-16]' --save before.json\n  \
                            ofedup bandwidth -g gpu --since before.json --html rails.html")]
    Bandwidth(bandwidth::Bandwidth),
    /// Have apt and dnf warn of, or refuse, a kernel that would boot without the stack
    #[command(subcommand)]
    Guard(guard::Guard),
    /// Write a cluster file from what the nodes run today
    #[command(after_help = "Example:\n  ofedup init -w 'compute-0-[1-16]'")]
    Init(init::Init),
    /// Say whether each stack's kernel, OFED, modules and adapters fit, and pin its ranges
    #[command(after_help = "Examples:\n  ofedup resolve --check\n  ofedup resolve --all --update")]
    Resolve(resolve::Resolve),
    /// Say which kernel, OFED or module is newer than the locked one; exit 1 if any is
    #[command(after_help = "Examples:\n  ofedup outdated\n  ofedup outdated --in-range --json")]
    Outdated(outdated::Outdated),
    /// Set or read back the vendor's repository file
    #[command(subcommand)]
    Repo(repo::Repo),
    /// List, lock, release and export the addresses of the IPoIB networks
    #[command(subcommand)]
    Net(net::Net),
    /// Lock, build and verify each stack, and publish it as a signed repository
    #[command(
        after_help = "Examples:\n  ofedup build\n  ofedup build --stack next --update=kernel"
    )]
    Build(build::Build),
    /// Build and test every combination of the file's [matrix]
    #[command(subcommand)]
    Matrix(matrix::Matrix),
    /// Boot built stacks in two virtual machines, and run the suites of [test] there
    #[command(
        after_help = "Examples:\n  ofedup test\n  ofedup test --stack next --suite rping\n  \
                            ofedup test --only 'stack=*' --junit tests.xml"
    )]
    Test(test::Test),
    /// Fill a folder with all that a build and a rollout need, for a site without a network
    #[command(after_help = "Example:\n  ofedup fetch /media/usb/cluster")]
    Fetch(fetch::Fetch),
    /// Show what a rollout would change on each node, and what that would break
    #[command(after_help = "Examples:\n  ofedup plan\n  ofedup plan -g compute --exit-code")]
    Plan {
        /// Exit 1 if a node is not as the cluster file and the lock have it
        #[arg(long)]
        exit_code: bool,
        #[command(flatten)]
        plan: plan::Plan,
    },
    /// Make this machine match the cluster file and the lock, with no controller
    #[command(
        after_help = "Examples:\n  ofedup apply --dry-run\n  ofedup apply -f /share/ofedup/ofedup.toml --yes --reboot"
    )]
    Apply(apply::Apply),
    /// Copy the images of diskless groups, install their stacks there, and pack them
    #[command(after_help = "Example:\n  ofedup image -g compute")]
    Image(image::Image),
    /// Write out the declared files, for Ansible or Puppet to install
    #[command(after_help = "Example:\n  ofedup render --out files")]
    Render(render::Render),
    /// Install the built stacks around running jobs, or carry an unfinished run on
    #[command(
        after_help = "Examples:\n  ofedup rollout\n  ofedup rollout -g compute --canary node7 \
                      --max-out 4 --yes\n  ofedup rollout --by '2027-01-15 08:00' --include-drained"
    )]
    Rollout(run::Rollout),
    /// Undo the latest rollout, finished or not, from what each node has kept
    #[command(after_help = "Examples:\n  ofedup rollback\n  ofedup rollback -w node7 --yes")]
    Rollback(rollback::Rollback),
    /// Show which stack each node has, and where a run stands
    #[command(after_help = "Examples:\n  ofedup status --behind\n  ofedup status --history")]
    Status(status::StatusOf),
    /// Start no further node; those that are being changed finish
    #[command(after_help = "Example:\n  ofedup pause")]
    Pause,
    /// Go on after a pause, a halt or the canaries
    #[command(after_help = "Example:\n  ofedup resume --yes")]
    Resume(Steering),
    /// End the run: finish the nodes that are being changed, and let go of the rest
    #[command(after_help = "Example:\n  ofedup abort --yes")]
    Abort(Steering),
    /// Try nodes of the run again that failed or were skipped
    #[command(after_help = "Example:\n  ofedup retry -w node7")]
    Retry(steer::ForNodes),
    /// Leave nodes of the run out, or overlook their failure
    #[command(after_help = "Example:\n  ofedup skip -w node7")]
    Skip {
        /// A node set, such as 'compute-0-[1-16]'
        #[arg(short = 'w', long, value_name = "NODESET", value_parser = node_set)]
        nodes: NodeSet,
    },
    /// Show the phases that nodes went through, and their own logs
    #[command(after_help = "Examples:\n  ofedup log -w node7\n  ofedup log --follow")]
    Log(log::Log),
    /// Remove the releases, cache entries and downloads that no lock or node needs
    #[command(after_help = "Example:\n  ofedup gc --dry-run")]
    Gc(gc::Gc),
    /// List virtual functions, or print what gives one to a guest
    #[command(subcommand)]
    Sriov(sriov::Sriov),
    /// Rehearse on virtual machines
    #[command(subcommand)]
    Lab(lab::Action),
    /// Print what an editor or a shell needs to complete words, or write the manual pages
    #[command(subcommand)]
    Generate(generate::Generate),
    /// What runs on a node
    #[command(subcommand, hide = true)]
    Agent(agent::Agent),
}

impl Command {
    fn reads_cluster_file(&self) -> bool {
        !matches!(
            self,
            Self::Agent(_)
                | Self::Explain { .. }
                | Self::Generate(_)
                | Self::Guard(guard::Guard::Hook { .. })
                | Self::Lab(lab::Action::Supervise)
        )
    }

    fn looking(&self) -> Option<Looking> {
        match self {
            Self::Doctor(doctor) if !doctor.fixing.fix => Some(Looking::ToReport),
            Self::WillLoad(_) | Self::Inspect(_) | Self::Diff(_) | Self::IsActive(_) => {
                Some(Looking::ToReport)
            }
            Self::Firmware(_) | Self::Sriov(_) | Self::Status(_) | Self::Plan { .. } => {
                Some(Looking::ToReport)
            }
            Self::Init(_) | Self::Resolve(_) | Self::Render(_) | Self::Net(_) => {
                Some(Looking::ToWrite)
            }
            _ => None,
        }
    }

    /// Whether it stops, watches or undoes a run, and so must work without a valid cluster file.
    fn is_brake(&self) -> bool {
        use Command::{Abort, Log, Pause, Rollback, Skip, Status};
        matches!(self, Pause | Abort(_) | Skip { .. } | Status(_) | Log(_) | Rollback(_))
    }
}

/// Says that a command is a rehearsal, or refuses one that could only act on something real.
fn admit(command: &Command, global: &Global) -> Result<(), BadInput> {
    let refusal = match command {
        Command::Lab(_) => return Ok(()),
        _ if global.aim() == Destination::Site => return Ok(()),
        Command::Apply(_) => {
            "`apply` changes this machine or an image, so it cannot be aimed at the lab. To \
             rehearse it, run it on a lab node"
        }
        Command::Rollback(rollback) if rollback.this_machine => {
            "`--this-machine` cannot be aimed at the lab. To rehearse it, run it on a lab node"
        }
        Command::Gc(_) => {
            "`gc` cannot be aimed at the lab, because it must ask the real nodes which releases \
             they need. Run it without --lab and the lab's ssh configuration"
        }
        _ => {
            progress(
                "This is a rehearsal in the lab. Give --lab to each command that is part of it.",
            );
            return Ok(());
        }
    };
    Err(BadInput(refusal.to_owned()))
}

pub fn run(Arguments { command, global }: &Arguments, output: Output) -> Result<Status> {
    command.looking().into_iter().for_each(|looking| global.only_looks(looking));
    if command.reads_cluster_file() {
        global.prepare(command.is_brake())?;
        admit(command, global)?;
    }
    match command {
        Command::WillLoad(arguments) => will_load::run(arguments, global, output),
        Command::Doctor(arguments) => doctor::run(arguments, global, output),
        Command::Explain { rule } => Ok(explain::run(*rule, output)),
        Command::Inspect(arguments) => inspect::run(arguments, global, output),
        Command::Diff(arguments) => diff::run(arguments, global, output),
        Command::IsActive(subjects) => is_active::run(subjects, global, output),
        Command::Firmware(action) => firmware::run(action, global, output),
        Command::Fabric(arguments) => fabric::run(arguments, global, output),
        Command::Bandwidth(arguments) => bandwidth::run(arguments, global, output),
        Command::Guard(action) => guard::run(action, global, output),
        Command::Init(arguments) => init::run(arguments, global, output),
        Command::Resolve(arguments) => resolve::run(arguments, global, output),
        Command::Outdated(arguments) => outdated::run(arguments, global, output),
        Command::Repo(action) => repo::run(action, global, output),
        Command::Net(action) => net::run(action, global, output),
        Command::Gc(arguments) => gc::run(arguments, global, output),
        Command::Build(arguments) => build::run(arguments, global, output),
        Command::Matrix(action) => matrix::run(action, global, output),
        Command::Test(arguments) => test::run(arguments, global, output),
        Command::Fetch(arguments) => fetch::run(arguments, global, output),
        Command::Plan { plan, exit_code } => plan::run(plan, *exit_code, global, output),
        Command::Apply(arguments) => apply::run(arguments, global, output),
        Command::Image(arguments) => image::run(arguments, global, output),
        Command::Render(arguments) => render::run(arguments, global, output),
        Command::Rollout(arguments) => run::rollout(arguments, global, output),
        Command::Rollback(arguments) => rollback::run(arguments, global, output),
        Command::Status(arguments) => status::run(arguments, global, output),
        Command::Pause => steer::run(Control::Pause, &Steering::default(), global, output),
        Command::Resume(steering) => steer::run(Control::Resume, steering, global, output),
        Command::Abort(steering) => steer::run(Control::Abort, steering, global, output),
        Command::Retry(steer::ForNodes { nodes, steering }) => {
            steer::run(Control::Retry(nodes.to_vec()), steering, global, output)
        }
        Command::Skip { nodes } => {
            steer::run(Control::Skip(nodes.to_vec()), &Steering::default(), global, output)
        }
        Command::Log(arguments) => log::run(arguments, global, output),
        Command::Sriov(action) => sriov::run(action, global, output),
        Command::Lab(action) => lab::run(action, global, output),
        Command::Generate(what) => generate::run(what, Arguments::command(), output),
        Command::Agent(action) => agent::run(action),
    }
}
