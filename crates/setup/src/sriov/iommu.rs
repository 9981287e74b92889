//! The kernel's arguments for the IOMMU, without which vfio takes no function.

use ofedup_formats::cmdline;
use ofedup_model::{
    Change, Finding, Needs, Resource, RuleId,
    change::{Replacement, Subject},
};

use crate::{Draft, Node};

fn says(line: &str, name: &str, word: &str) -> bool {
    let given =
        cmdline::kernel_arguments(line).filter(|argument| argument.name.replace('-', "_") == name);
    given
        .filter_map(|argument| argument.value)
        .any(|value| value.split(',').any(|part| part == word))
}

pub(super) fn switch_on(node: &Node<'_>, draft: &mut Draft<'_>) {
    let (snapshot, facts) = (node.snapshot, &node.snapshot.setup.sriov);
    let running = snapshot.running_kernel().unwrap_or_default();
    let (next_kernel, next) = (node.next_kernel(), node.next_cmdline());
    let now = snapshot.boot.running_cmdline.as_deref().unwrap_or_default();

    let mut refuse = |message: &str, remedy: &str| {
        let remedy = format!("{remedy}; or do without `vfio` and `iommu`");
        draft.findings.push(Finding::error(RuleId::NoIommu, message, remedy));
    };
    let is_off = |line| {
        ["intel_iommu", "amd_iommu", "iommu"].into_iter().find(|name| says(line, name, "off"))
    };
    if let Some(name) = is_off(next) {
        let message = format!("the boot entry has {name}=off");
        return refuse(&message, "find out why, and remove that argument");
    }
    if !facts.iommu_is_on {
        let can_start = facts.has_intel_iommu && !says(now, "intel_iommu", "on");
        if !can_start && is_off(now).is_none() {
            return refuse("the kernel finds no IOMMU", "enable VT-d or AMD-Vi in the BIOS");
        }
        let (subject, values) = (Subject::Other("IOMMU".into()), Replacement::new("off", "on"));
        let setting = Resource::Setting { subject, values, commands: None };
        draft.changes.push(Change::new(setting, Needs::Reboot));
    }

    let is_on_unasked = facts.iommu_is_on && !says(now, "intel_iommu", "on");
    let stays_on = says(next, "intel_iommu", "on") || (is_on_unasked && next_kernel == running);
    if facts.has_intel_iommu && !stays_on {
        let add = |name: &str, value: &str| {
            let argument = Resource::KernelArgument { name: name.into(), value: value.into() };
            Change::new(argument, Needs::Nothing)
        };
        draft.changes.push(add("intel_iommu", "on"));
        // It spares the host's own devices the translation.
        if cmdline::find(next, "iommu").or(cmdline::find(next, "iommu.passthrough")).is_none() {
            draft.changes.push(add("iommu", "pt"));
        }
    }
}
