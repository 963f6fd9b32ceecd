//! What a workload's annotations ask for: which sources it watches, and how and when it is reloaded.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub use super::family::Method;
use super::names::{ListReader, NameList};
use super::settings::{Keys, Strategy};
use super::source::Marks;
use super::template::MAX_REFERENCES;
use super::window::Schedule;
use super::{Annotation, Problem, Settings, SourceId, SourceKind, Workload, duration};

/// The most problems reported for one workload, since each becomes an event.
const MAX_PROBLEMS: usize = 16;

/// The first rule that applies to one workload and one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No: the controller does not watch this kind of source.
    KindNotWatched,
    /// No: the source carries `ignore`.
    Ignored,
    /// No: `--resource-label-selector` leaves the source out.
    Unselected,
    /// No: an exclude list names it.
    Excluded,
    /// No: the workload has `auto: "false"`.
    Off,
    /// No: the workload is one run of a CronJob, or has no pod template.
    NotReloadable,
    /// Yes: a name list matches it.
    Named,
    /// No: the pods do not use it.
    NotReferenced,
    /// Yes: `auto`.
    Auto,
    /// Yes: the `auto` of its own kind.
    KindAuto,
    /// Yes: `search` and `match`.
    Matched,
    /// Yes: `--auto-reload-all`.
    AutoAll,
    /// No: the workload has `search`, and the source lacks `match`.
    Unmatched,
    /// No: nothing turns it on.
    NotOptedIn,
}

impl Verdict {
    /// Whether a change of the source reloads the workload.
    pub fn reloads(self) -> bool {
        matches!(self, Self::Named | Self::Auto | Self::KindAuto | Self::Matched | Self::AutoAll)
    }
}

/// When reloads are allowed.
#[derive(Clone, Debug)]
pub enum Window {
    /// At any time.
    Always,
    /// Within a schedule.
    During(Schedule),
    /// Not until the annotation is mended: restarting at noon is what its author meant to prevent.
    Unreadable,
}

/// An `auto` annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Switch {
    Unset,
    On,
    Off,
    Unreadable,
}

#[derive(Clone, Debug, Default)]
struct Lists {
    reload: [NameList; 3],
    exclude: [NameList; 3],
}

/// A workload's annotations, read.
#[derive(Clone, Debug)]
pub struct Policy {
    auto: Switch,
    kind_auto: [Switch; 3],
    search: bool,
    auto_all: bool,
    reloadable: bool,
    kinds_watched: [bool; 3],
    lists: Option<Box<Lists>>,
    /// What a reload does.
    pub method: Method,
    /// How long changes are gathered once a reload falls due; zero for no pause.
    pub pause: Duration,
    /// When reloads are allowed.
    pub window: Window,
    /// Whether reloads are kept back.
    pub hold: bool,
    /// Which keys of a source count.
    pub keys: Keys,
    /// What could not be read, or has no effect.
    pub problems: Box<[Problem]>,
}

struct Reader<'a> {
    workload: &'a Workload,
    settings: &'a Settings,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn switch(&mut self, annotation: Annotation) -> Switch {
        let Some(value) = self.workload.annotation(annotation) else { return Switch::Unset };
        match self.settings.names.boolean(annotation, value, &mut self.problems) {
            Some(true) => Switch::On,
            Some(false) => Switch::Off,
            None => Switch::Unreadable,
        }
    }

    /// `None` if it is absent, `Some(None)` if it cannot be read.
    fn value<T>(
        &mut self,
        annotation: Annotation,
        parse: fn(&str) -> Result<T, String>,
        instead: &str,
    ) -> Option<Option<T>> {
        let read = parse(self.workload.annotation(annotation)?);
        Some(read.map_err(|cause| self.complain(annotation, format_args!("{cause}; {instead}"))).ok())
    }

    fn or_default<T>(&mut self, annotation: Annotation, parse: fn(&str) -> Result<T, String>, default: T) -> T {
        self.value(annotation, parse, "the default applies").flatten().unwrap_or(default)
    }

    fn complain(&mut self, annotation: Annotation, cause: impl fmt::Display) {
        let value = self.workload.annotation(annotation).unwrap_or_default();
        self.problems.push(self.settings.names.problem(annotation, value, cause));
    }

    fn lists(&mut self) -> Option<Box<Lists>> {
        let mut lists: Option<Box<Lists>> = None;
        let mut reader = ListReader::new(&self.settings.names, &mut self.problems);
        // The lists share their limits, and exclusions are the last thing to lose.
        for kind in SourceKind::ALL {
            if let Some(value) = self.workload.annotation(kind.exclude()) {
                lists.get_or_insert_default().exclude[kind as usize] = reader.exact(kind.exclude(), value);
            }
        }
        for kind in SourceKind::ALL {
            if let Some(value) = self.workload.annotation(kind.reload()) {
                lists.get_or_insert_default().reload[kind as usize] = reader.patterns(kind.reload(), value);
            }
        }
        lists
    }

    fn method(&mut self) -> Method {
        let strategy = self.or_default(Annotation::Strategy, Strategy::from_str, self.settings.defaults.strategy);
        let (workload, can) = (self.workload, self.workload.family.capabilities());
        let has_nothing_to_stamp = workload.template.is_none() && workload.family.borrows_template();
        let method = if strategy == Strategy::Restart || has_nothing_to_stamp { can.restart } else { can.rollout };
        if method != Method::Evict || workload.selector.is_some() {
            return method;
        }
        if workload.annotation(Annotation::Strategy).is_some() {
            self.complain(
                Annotation::Strategy,
                "without spec.selector its pods cannot be found; it is stamped instead",
            );
        }
        can.rollout
    }
}

impl Policy {
    /// Reads a workload's annotations. Whatever cannot be read is a problem, and never an error.
    pub fn read(workload: &Workload, settings: &Settings) -> Self {
        let mut reader = Reader { workload, settings, problems: Vec::new() };
        let defaults = &settings.defaults;
        let mut policy = Self {
            auto: reader.switch(Annotation::Auto),
            kind_auto: SourceKind::ALL.map(|kind| reader.switch(kind.auto())),
            search: reader.switch(Annotation::Search) == Switch::On,
            auto_all: settings.auto_reload_all && !workload.family.is_batch(),
            reloadable: workload.template.is_some() || workload.family.borrows_template(),
            kinds_watched: SourceKind::ALL.map(|kind| settings.source_kinds.contains(&kind)),
            method: reader.method(),
            pause: reader.or_default(Annotation::PausePeriod, duration::parse, defaults.pause),
            window: match reader.value(Annotation::Window, Schedule::from_str, "reloads wait until it is mended") {
                None => defaults.window.clone().map_or(Window::Always, Window::During),
                Some(read) => read.map_or(Window::Unreadable, Window::During),
            },
            hold: reader.switch(Annotation::Hold) == Switch::On,
            keys: reader.or_default(Annotation::Keys, Keys::from_str, defaults.keys),
            lists: reader.lists(),
            problems: Box::default(),
        };
        let opt_ins: Vec<&str> = policy.opt_ins().map(|annotation| settings.names.of(annotation)).collect();
        if policy.auto == Switch::Off && !opt_ins.is_empty() {
            reader.complain(
                Annotation::Auto,
                format_args!("this overrides {}, so nothing is watched", opt_ins.join(" and ")),
            );
        } else if let Some(annotation) = policy.opt_ins().next().filter(|_| !policy.reloadable) {
            let path = settings.kind(workload.key.kind).template[1..].replace('/', ".");
            reader.complain(annotation, format_args!("there is no pod template at {path}, so nothing is watched"));
        }
        let skipped = workload.template.as_ref().map_or(0, |template| template.skipped_references);
        if skipped > 0 && policy.is_opted_in() {
            let cause = format!("a workload is limited to {MAX_REFERENCES} references; {skipped} more are not watched");
            reader.complain(policy.opt_ins().next().unwrap_or(Annotation::Auto), cause);
        }
        // A CronJob's runs inherit its template's annotations, and any complaint is the CronJob's.
        reader.problems.truncate(if workload.scheduled { 0 } else { MAX_PROBLEMS });
        policy.problems = reader.problems.into();
        policy
    }

    /// The annotations that ask for reloads, whether or not `auto: "false"` overrides them.
    pub fn opt_ins(&self) -> impl Iterator<Item = Annotation> {
        let of_kind = |kind: SourceKind| {
            let named = self.named(kind).is_some_and(|list| !list.is_empty());
            [(kind.auto(), self.kind_auto[kind as usize] == Switch::On), (kind.reload(), named)]
        };
        let general = [(Annotation::Auto, self.auto == Switch::On), (Annotation::Search, self.search)];
        general.into_iter().chain(SourceKind::ALL.into_iter().flat_map(of_kind)).filter_map(|(it, on)| on.then_some(it))
    }

    /// Whether it could watch anything.
    pub fn is_opted_in(&self) -> bool {
        let by_flag = self.auto_all && self.auto == Switch::Unset;
        self.reloadable && self.auto != Switch::Off && (by_flag || self.opt_ins().next().is_some())
    }

    /// Its list of names to watch, for one kind of source.
    pub fn named(&self, kind: SourceKind) -> Option<&NameList> {
        self.lists.as_ref().map(|lists| &lists.reload[kind as usize])
    }

    /// Its list of names not to watch, for one kind of source.
    pub fn excluded(&self, kind: SourceKind) -> Option<&NameList> {
        self.lists.as_ref().map(|lists| &lists.exclude[kind as usize])
    }

    /// Decides whether the workload watches a source of its namespace.
    pub fn verdict(&self, workload: &Workload, source: &SourceId, marks: Marks) -> Verdict {
        let kind_auto = self.kind_auto[source.kind as usize];
        let listed = |list: Option<&NameList>| list.is_some_and(|list| list.matches(&source.name));
        match () {
            () if !self.kinds_watched[source.kind as usize] => Verdict::KindNotWatched,
            () if marks.ignored => Verdict::Ignored,
            () if marks.unselected => Verdict::Unselected,
            () if listed(self.excluded(source.kind)) => Verdict::Excluded,
            () if self.auto == Switch::Off => Verdict::Off,
            () if !self.reloadable => Verdict::NotReloadable,
            () if listed(self.named(source.kind)) => Verdict::Named,
            () if workload.reference(source).is_none() => Verdict::NotReferenced,
            () if self.auto == Switch::On => Verdict::Auto,
            () if kind_auto == Switch::On => Verdict::KindAuto,
            () if self.search && marks.matched => Verdict::Matched,
            () if self.auto_all && self.auto == Switch::Unset && kind_auto == Switch::Unset => Verdict::AutoAll,
            () if self.search => Verdict::Unmatched,
            () => Verdict::NotOptedIn,
        }
    }

    /// Whether the workload would watch a source, given the right annotations on that source.
    pub fn could_watch(&self, workload: &Workload, source: &SourceId) -> bool {
        self.verdict(workload, source, Marks { matched: true, ..Marks::default() }).reloads()
    }

    /// Whether a reload would run a CronJob, and is dropped because that is suspended.
    pub(crate) fn skips_run(&self, workload: &Workload, settings: &Settings) -> bool {
        self.method == Method::RunJob && workload.suspended && !settings.run_suspended
    }

    /// The keys of a source that count for the workload, or `None` for all of them.
    pub fn counted_keys<'a>(&self, workload: &'a Workload, source: &SourceId) -> Option<&'a [Box<str>]> {
        workload.reference(source).filter(|_| self.keys == Keys::Used)?.keys.as_deref()
    }
}
