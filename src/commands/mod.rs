//! The subcommands, which answer "why did nothing happen?" by the controller's own rules. They never write.
//!
//! `files` or `live` fills an `Inventory`; from there on each command is a pure function to an `Answer`.

mod answer;
mod args;
mod check;
mod error;
mod explain;
mod files;
mod inventory;
mod live;
mod manager;
mod object;
mod offline;
mod plan;
mod reload;
mod shards;
mod status;
mod survival;
mod target;
mod text;
mod verdict;

use std::process::ExitCode;

use self::answer::{Format, Gaps};
pub use self::args::{Command, Completions, Explain, Input, Plan, Status};
use self::error::Error;
use self::inventory::{Inventory, Need};
use self::live::Live;
use crate::clock;
use crate::config::Config;

/// Runs a subcommand, and prints its answer. `cli` is the whole command line's definition, for completions.
pub async fn run(command: Command, config: Config, cli: clap::Command) -> ExitCode {
    let mut gaps = Gaps::default();
    let failed = match &command {
        Command::Explain(args) => explain(args, &config, &mut gaps).await,
        Command::Plan(args) => plan(args, &config, &mut gaps).await,
        Command::Check(input) => check(input, &config, &mut gaps).await,
        Command::Status(args) => status(args, &config, &mut gaps).await,
        Command::Completions(args) => completions(args, cli, &mut gaps),
    };
    let failed = failed.unwrap_or_else(|error| {
        gaps.errors.push(error);
        false
    });
    gaps.finish(failed)
}

async fn read(input: &Input, config: &Config, need: Need<'_>, gaps: &mut Gaps) -> Result<Inventory, Error> {
    if !input.is_live() {
        return offline::read(input, &config.settings, need, gaps);
    }
    let live = Live::connect(config, &input.view.access).await.map_err(Error::NoClusterNorFiles)?;
    let mut inventory = Inventory::new(&config.settings);
    live.fill(&mut inventory, live.namespace(&input.view), need, gaps).await?;
    Ok(inventory)
}

async fn explain(args: &Explain, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let view = &args.input.view;
    let (kind, name) = target::workload(&args.target, args.name.as_deref(), &inventory::widen(&config.settings))?;
    let inventory = read(&args.input, config, Need::Workload(kind, name), gaps).await?;
    let entry = inventory.find(kind, name, view.only())?;
    Ok(explain::answer(&inventory, entry, clock::now(), gaps).print(view.output, gaps))
}

async fn plan(args: &Plan, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let view = &args.input.view;
    let source = target::source(&args.target, args.name.as_deref())?;
    let inventory = read(&args.input, config, Need::Users(&source), gaps).await?;
    Ok(plan::answer(&inventory, &source, view, clock::now(), gaps).print(view.output, gaps))
}

async fn check(input: &Input, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let inventory = read(input, config, Need::Everything, gaps).await?;
    let format = input.view.output;
    Ok(check::answer(&inventory, format == Format::Github, gaps).print(format, gaps))
}

async fn status(args: &Status, config: &Config, gaps: &mut Gaps) -> Result<bool, Error> {
    let view = &args.view;
    let home = view.access.controller_namespace.as_deref().or(config.namespace.as_deref());
    let search = shards::Search { home, install: config.install_name.as_deref(), namespace: view.only() };
    let report = if args.filename.is_empty() {
        let live = Live::connect(config, &view.access).await.map_err(Error::NoClusterNorFiles)?;
        search.in_cluster(&live, gaps).await?
    } else {
        search.in_files(&args.filename, gaps)
    };
    // Who names the controller's own namespace asks about the controller, not about its neighbours.
    let namespace = view.only().filter(|namespace| report.ledgers.keys().all(|(home, _)| home != namespace));
    Ok(status::answer(&report, namespace, clock::now()).print(view.output, gaps))
}

fn completions(args: &Completions, mut cli: clap::Command, gaps: &mut Gaps) -> Result<bool, Error> {
    let name = cli.get_name().to_owned();
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, name, &mut script);
    gaps.print(|out| out.write_all(&script));
    Ok(false)
}
