//! Gathers the commands of one poll.

use super::message::{Command, Count};
use super::notice::{Details, Notice, Reason, Subject};
use crate::model::{SourceId, Workload, WorkloadRef};

#[derive(Debug, Default)]
pub(crate) struct Outbox(Vec<Command>);

impl Outbox {
    pub fn push(&mut self, command: Command) {
        self.0.push(command);
    }

    pub fn count(&mut self, count: Count) {
        self.push(Command::Count(count));
    }

    pub fn notify(&mut self, subject: Subject, reason: Reason, message: String, sources: Vec<SourceId>) {
        self.push(Command::Notify(Notice { subject, reason, message, sources, details: Details::default() }));
    }

    /// Says something about a workload's reload for some sources.
    pub fn report(
        &mut self,
        workload: WorkloadRef,
        reason: Reason,
        message: String,
        sources: Vec<SourceId>,
        details: Details,
    ) {
        self.push(Command::Notify(Notice { subject: Subject::Workload(workload), reason, message, sources, details }));
    }

    /// Says something about a workload.
    pub fn tell(&mut self, workload: &Workload, reason: Reason, message: impl Into<String>) {
        self.notify(Subject::Workload(workload.identity()), reason, message.into(), Vec::new());
    }

    pub fn iter(&self) -> impl Iterator<Item = &Command> {
        self.0.iter()
    }

    pub fn take(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.0)
    }
}
