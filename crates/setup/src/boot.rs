//! Modules to load at boot, and kernel arguments.

use ofedup_formats::cmdline;
use ofedup_model::{
    Change, Finding, Needs, Resource, RuleId, Severity, Snapshot,
    change::{Commands, LiveCommands, Replacement, Subject},
    setup::boot::{Boot, KernelArgument, MODULES_FILE, ModuleName},
};

use crate::{Declared, Draft, Node, draft::live_setting};

impl Declared for Boot {
    fn draft(&self, node: &Node<'_>, draft: &mut Draft<'_>) {
        let lines =
            String::from_iter(self.modules.iter().map(|ModuleName(name)| format!("{name}\n")));
        let text = (!lines.is_empty()).then(|| format!("# Written by ofedup.\n{lines}"));
        draft.file(MODULES_FILE, text, Needs::Nothing);
        for next in node.next.iter().map(|next| next.kernel) {
            let index = &next.tree.index;
            let names = self.modules.iter().map(|ModuleName(name)| name);
            for name in names.filter(|name| !index.modules.contains_key(*name)) {
                let message =
                    format!("{name} is to load at boot, and {} has no such module", next.release);
                let remedy = match index.builtin.contains(name) {
                    true => "take it out of [boot], since it is built into that kernel",
                    false => "correct its name under [boot], or add the module to the stack",
                };
                draft.findings.push(Finding::error(RuleId::ModuleMissing, message, remedy));
            }
        }
        draft.changes.extend(absent_modules(self, node.snapshot).map(loading));
        if !self.arguments.is_empty() && node.snapshot.setup.is_empty() {
            let message = "the files do not have the kernel arguments of [boot]";
            let remedy = "add them to the boot entries with the tool that installs the files";
            let note = Finding::error(RuleId::KernelArgumentBlocked, message, remedy);
            draft.findings.push(
                note.with_severity(Severity::Note)
                    .with_evidence(self.arguments.iter().map(|it| &it.0)),
            );
        }
        self.arguments.iter().for_each(|argument| add_argument(self, argument, node, draft));
    }

    fn unmet(&self, snapshot: &Snapshot) -> Vec<String> {
        let modules = absent_modules(self, snapshot).map(|name| format!("{name} is not loaded"));
        let line = snapshot.boot.running_cmdline.as_deref();
        let arguments = self.arguments.iter().filter(|it| line.is_some_and(|line| !has(line, it)));
        modules.chain(arguments.map(|it| format!("the kernel runs without {}", it.0))).collect()
    }
}

fn absent_modules<'a>(boot: &'a Boot, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a str> {
    let is_absent =
        |name: &&str| snapshot.live.as_ref().is_some_and(|live| !live.modules.contains_key(*name));
    boot.modules.iter().map(|ModuleName(name)| name.as_str()).filter(is_absent)
}

/// Loads a module now. An undo leaves it loaded, since a job may have come to use it.
pub(crate) fn loading(module: &str) -> Change {
    let start = vec![["modprobe", "--", module].map(str::to_owned).to_vec()];
    let commands =
        LiveCommands { apply: Commands { stop: Vec::new(), start }, undo: Commands::default() };
    let title = format!("the module {module}, which a rollback leaves loaded:");
    Change::new(
        live_setting(title, Replacement::new("not loaded", "loaded"), commands),
        Needs::Nothing,
    )
}

fn has(line: &str, argument: &KernelArgument) -> bool {
    cmdline::kernel_arguments(line).any(|given| given.raw == argument.0)
}

fn add_argument(boot: &Boot, argument: &KernelArgument, node: &Node<'_>, draft: &mut Draft<'_>) {
    let (snapshot, (name, value)) = (node.snapshot, argument.parts());
    let next = node.next_cmdline();
    let running = snapshot.boot.running_cmdline.as_deref();
    let is_rival = |given: &cmdline::Argument<'_>| {
        given.name.replace('-', "_") == name.replace('-', "_")
            && boot.arguments.iter().all(|declared| declared.0 != given.raw)
    };
    let mut refuse = |message: String, remedy: String| {
        draft.findings.push(Finding::error(RuleId::KernelArgumentBlocked, message, remedy));
    };
    if let Some(rival) = cmdline::kernel_arguments(next).find(is_rival) {
        let rival = ofedup_base::secrets::hidden(rival.raw);
        return refuse(
            format!("{} is declared, and the boot entry has {rival}", argument.0),
            format!(
                "take {rival} out of the node's boot entries, or declare it too if both are meant"
            ),
        );
    } else if running.is_some() && snapshot.boot.menu.is_none() && !has(next, argument) {
        return refuse(
            format!("{} is declared, and the node has no GRUB menu to add it to", argument.0),
            "add it where the node gets its kernel from, such as its provisioner".to_owned(),
        );
    } else if !has(next, argument) {
        let added = Resource::KernelArgument { name: name.into(), value: value.into() };
        draft.changes.push(Change::new(added, Needs::Nothing));
    }
    if running.is_some_and(|line| !has(line, argument)) {
        let subject = Subject::Other(format!("the argument {} of the running kernel:", argument.0));
        let values = Replacement::new("absent", "present");
        draft.changes.push(Change::new(
            Resource::Setting { subject, values, commands: None },
            Needs::Reboot,
        ));
    }
}
