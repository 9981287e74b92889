//! The cluster file as a rehearsal in the lab uses it.

use ofedup_model::{BadInput, NodeSet};

use crate::{Builder, Cluster, Document, Group, Lab, Scheduler, SchedulerKind};

impl Lab {
    /// Checks the tables that take the place of the site's.
    pub(crate) fn check_stand_ins(
        &self,
        document: &Document,
        groups: &[Group],
    ) -> Result<(), BadInput> {
        let scheduler = Scheduler::checked(self.scheduler.clone(), document)?;
        let needs_host =
            scheduler.kind.map_or(scheduler.host.is_some(), SchedulerKind::is_built_in);
        if let Some(table) =
            self.scheduler.as_ref().filter(|_| needs_host != scheduler.host.is_some())
        {
            let message = if needs_host {
                "the scheduler of this machine is the real one, so name a lab node that has the \
                 lab's scheduler as `host`"
            } else {
                "`host` is for Slurm and Kubernetes"
            };
            return Err(document.error_at(table, message));
        }
        for (name, image) in &self.image {
            if !groups.iter().any(|group| group.name == *name.get_ref() && group.image.is_some()) {
                let message = format!("there is no [group.{name}.image] for this to stand in for");
                return Err(document.error_at(name, message));
            }
            image.check(document)?;
        }
        Ok(())
    }
}

impl Cluster {
    /// Drops every command of the site's that runs on this machine and acts on real nodes, and puts
    /// the lab's in its place. Commands that run on a node stay, since that node is now the lab's.
    ///
    /// The groups keep all their nodes, because the addresses in the lock follow from them.
    pub fn aim_at_lab(&mut self, lab_nodes: Option<NodeSet>, power_cycle: String) {
        let table = self.lab.scheduler.as_ref();
        self.scheduler = table.map(|table| table.get_ref().clone()).unwrap_or_default();
        let has_host = self.scheduler.host.is_some();
        let usual_kind = if has_host { SchedulerKind::Slurm } else { SchedulerKind::None };
        self.scheduler.kind.get_or_insert(usual_kind);
        self.rollout.power_cycle = self.rollout.power_cycle.take().map(|_| power_cycle);
        (self.rollout.notify, self.rollout.mirror) = (None, None);
        self.builder = Builder::default();
        for group in &mut self.groups {
            let stand_in = self.lab.image.iter().find(|(name, _)| *name.get_ref() == group.name);
            group.image = stand_in.map(|(_, image)| image.clone());
            group.scheduler = None;
        }
        self.lab_nodes = lab_nodes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_lab(text: &str) -> Result<Cluster, BadInput> {
        let mut cluster = Cluster::parse(Document::new("ofedup.toml", text.into())?)?;
        cluster.aim_at_lab(None, "the lab's switch".to_owned());
        Ok(cluster)
    }

    #[test]
    fn the_labs_power_switch_and_provisioner_stand_in_for_the_sites() {
        let image = |command| {
            format!(
                "{{ name = 'a', root = '{{image}}', pack = '{command}', switch = '{command}', \
                 switch_back = '{command}' }}"
            )
        };
        let site = format!(
            "rollout.power_cycle = 'ipmitool'\ngroup.a = {{ nodes = 'n1', image = {} }}\n",
            image("wwctl")
        );
        let cluster = in_lab(&format!("{site}lab.image.a = {}", image("mine"))).unwrap();
        assert_eq!(cluster.rollout.power_cycle.as_deref(), Some("the lab's switch"));
        let node = "n1".to_owned().try_into().unwrap();
        assert_eq!(cluster.image_of(&node).unwrap().switch.line, "mine");
        assert!(in_lab(&site).unwrap().image_of(&node).is_none());
        assert_eq!(in_lab("").unwrap().rollout.power_cycle, None);
        assert!(in_lab(&format!("{site}lab.image.b = {}", image("mine"))).is_err());
        assert!(in_lab("scheduler.host = 'n1'").is_err());
    }
}
