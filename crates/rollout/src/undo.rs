//! Looks at what `rollback` would undo. Nothing here changes a node.

use ofedup_model::{
    Finding, NodeName, Snapshot,
    snapshot::Scope,
    transaction::{NodeRecord, Transaction},
};
use ofedup_os::parallel;
use ofedup_plan::{apply_consent, rollback};
use ofedup_remote::Error;

use crate::{Controller, survey::simulate};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum UndoChoice {
    /// What the latest run brought, and anything unfinished.
    Latest,
    Lock(String),
    /// Undo nothing, and let go of the nodes.
    Abandon,
}

pub struct Undoable {
    pub node: NodeName,
    pub found: Result<(Snapshot, NodeRecord), Error>,
    /// The transaction to act on.
    pub due: Option<Transaction>,
    pub findings: Vec<Finding>,
}

impl Controller<'_> {
    pub fn survey_rollback(
        &self,
        nodes: &[NodeName],
        choice: &UndoChoice,
        allowed: &[String],
    ) -> Vec<Undoable> {
        let mut undoables = parallel::map(nodes, self.fanout, |name| {
            let mut findings = Vec::new();
            let found = self.look_back(name, &mut findings);
            Undoable { node: name.clone(), found, findings, due: None }
        });
        let locks = match choice {
            UndoChoice::Lock(id) => [id.clone()].into(),
            _ => rollback::latest_locks(
                undoables.iter().flat_map(|undoable| &undoable.found).map(|(_, record)| record),
            ),
        };
        for undoable in &mut undoables {
            let Ok((_, record)) = &undoable.found else { continue };
            let chosen =
                record.undoable().filter(|transaction| locks.contains(&transaction.lock_id));
            undoable.due = match choice {
                UndoChoice::Latest => record.unfinished().or(chosen),
                UndoChoice::Lock(_) => chosen,
                UndoChoice::Abandon => record.transactions.last(),
            }
            .cloned();
            undoable.findings.retain(|_| undoable.due.is_some() && *choice != UndoChoice::Abandon);
            apply_consent(&mut undoable.findings, allowed);
        }
        undoables
    }

    fn look_back(
        &self,
        name: &NodeName,
        findings: &mut Vec<Finding>,
    ) -> Result<(Snapshot, NodeRecord), Error> {
        let mut node = self.ssh.node(name);
        let snapshot =
            node.snapshot(&Scope { packages: true, system: true, ..Scope::default() })?;
        let record = node.state()?.record;
        if let Some(transaction) = record.undoable() {
            let removals =
                simulate(&mut node, "", &rollback::removal_order(&snapshot, transaction))?;
            *findings = rollback::readiness(&snapshot, transaction, removals);
        }
        Ok((snapshot, record))
    }
}
