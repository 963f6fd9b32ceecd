//! The commands that write: `hold`, `release`, `now` and `skip`. Each only sets annotations, as a user could.

mod decide;
mod edit;
mod hold;

use self::decide::Decision;
use self::edit::Edits;
use super::answer::Gaps;
use super::args::{Access, Decide, Held, Hold};
use super::error::Error;
use super::installs::Controller;
use super::live::{Live, Reach};
use super::target;
use crate::clock;
use crate::config::Config;

pub async fn hold(args: &Hold, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let control = Control::for_held(&args.held, config).await?;
    let edits = hold::hold(&control.live, args).await?;
    control.apply(edits, gaps).await
}

pub async fn release(args: &Held, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let control = Control::for_held(args, config).await?;
    let edits = hold::release(&control.live, args).await?;
    control.apply(edits, gaps).await
}

pub async fn now(args: &Decide, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    decide(args, Decision::Now, config, gaps).await
}

pub async fn skip(args: &Decide, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    decide(args, Decision::Skip, config, gaps).await
}

async fn decide(args: &Decide, decision: Decision, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let control = Control::open(config, &args.access, args.access.namespace.as_deref(), Reach::Context).await?;
    let edits = decide::decide(&control.live, args, decision).await?;
    control.apply(edits, gaps).await
}

struct Control {
    live: Live,
    is_dry_run: bool,
    /// Why the annotations may have no effect. It is said after a write, so that a refusal stays one line.
    doubts: Vec<String>,
}

impl Control {
    async fn for_held(args: &Held, config: &Config) -> Result<Self, Error> {
        let named = args.target.as_deref().and_then(|first| target::namespace_object(first, args.name.as_deref()));
        let reach = if args.all { Reach::All } else { Reach::Context };
        Self::open(config, &args.access, named.or(args.access.namespace.as_deref()), reach).await
    }

    async fn open(config: &Config, access: &Access, namespace: Option<&str>, reach: Reach) -> Result<Self, Error> {
        let mut gaps = Gaps::default();
        let live = Live::connect(config, access, namespace, reach).await?.with_rules(config, &mut gaps);
        let mut doubts = [gaps.notes, gaps.warnings].concat();
        match &live.controller {
            Controller::Found(install) if !install.is_running() => doubts.push(install.describe(clock::now())),
            Controller::Absent => {
                doubts.push("an older controller, or one under older roles, may not honour this".into())
            }
            _ => {}
        }
        if reach == Reach::Context
            && let Some(namespace) = live.namespace.as_deref().filter(|it| !live.settings.scope.admits_name(it))
        {
            doubts.push(format!("the controller does not watch the namespace {namespace}"));
        }
        Ok(Self { live, is_dry_run: config.settings.dry_run, doubts })
    }

    async fn apply(self, mut edits: Edits, gaps: &mut Gaps) -> Result<bool, Error> {
        edits.notes.extend(self.doubts);
        edits.apply(&self.live, self.is_dry_run, gaps).await?;
        Ok(false)
    }
}
