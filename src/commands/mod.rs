//! The subcommands, which answer "why did nothing happen?" by the controller's own rules. They never write.
//!
//! `manifests` or `live` fills an `Inventory`; from there on each command is a pure function to an `Answer`.

mod check;
mod explain;
mod inventory;
mod live;
mod manager;
mod manifests;
mod plan;
mod reload;
mod shards;
mod status;
mod survival;
mod target;
mod text;
mod verdict;
mod yaml;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::Value;

use self::inventory::Inventory;
use self::live::{Live, Need};
use self::text::Page;
use crate::config::Config;
use crate::model::Time;

/// The input or the cluster could not be read.
const UNREADABLE: u8 = 2;

/// A question about workloads and their sources.
#[derive(Subcommand)]
pub enum Command {
    /// Show which sources reload a workload, which do not, why, and how it is reloaded
    Explain(Explain),
    /// Show what a change of a ConfigMap or Secret would restart
    Plan(Plan),
    /// Find mistakes in annotations; exits 1 if there are any
    Check(Input),
    /// Show which reloads are owed, since when, and what they wait for
    Status(Status),
    /// Print the completion script for a shell
    Completions(Completions),
}

/// The arguments of `explain`.
#[derive(Args)]
pub struct Explain {
    /// The workload, such as deploy/web
    #[arg(value_name = "KIND/NAME")]
    target: String,
    /// Its name, in the form `KIND NAME`
    name: Option<String>,
    #[command(flatten)]
    input: Input,
}

/// The arguments of `plan`.
#[derive(Args)]
pub struct Plan {
    /// The source, such as secret/db or cm/settings
    #[arg(value_name = "KIND/NAME")]
    target: String,
    /// Its name, in the form `KIND NAME`
    name: Option<String>,
    #[command(flatten)]
    input: Input,
}

/// The arguments of `status`.
#[derive(Args)]
pub struct Status {
    /// Where the controller keeps its ledger [default: $RELOADER_NAMESPACE, else found by its label]
    #[arg(long, value_name = "NAME", value_parser = target::namespace)]
    controller_namespace: Option<String>,
    #[command(flatten)]
    input: Input,
}

/// The arguments of `completions`.
#[derive(Args)]
pub struct Completions {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

/// What to read, and how to print the answer.
#[derive(Args)]
pub struct Input {
    /// The namespace; with -f, that of the objects that name none
    #[arg(short, long, value_name = "NAME", value_parser = target::namespace)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Read manifests in place of a cluster: a file, a folder, or - for standard input
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Accepted for kubectl's sake: folders are always read with their subfolders
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
    /// The form of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// For people
    Table,
    /// For people, with more detail
    Wide,
    /// For programs
    Json,
}

/// One answer, in both of its forms.
struct Answer {
    json: Value,
    page: Page,
    /// Whether `check` found a mistake.
    failed: bool,
}

/// What kept a command from seeing everything.
#[derive(Default)]
struct Gaps {
    /// The answer stands, with this reservation.
    warnings: Vec<String>,
    /// Input that could not be read. The rest is still answered for.
    errors: Vec<String>,
}

impl Input {
    /// The one namespace that was asked for. As in kubectl, `-A` wins.
    fn only(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces)
    }

    async fn read(&self, config: &Config, need: Need<'_>, gaps: &mut Gaps) -> Result<Inventory, String> {
        let mut inventory = Inventory::new(&config.settings);
        if self.filename.is_empty() {
            let live = Live::connect(config).await?;
            let namespace = (!self.all_namespaces).then(|| self.only().unwrap_or(live.default_namespace()));
            live.fill(&mut inventory, namespace, need, gaps).await?;
        } else {
            let namespace = self.namespace.as_deref().unwrap_or("default");
            manifests::read(&self.filename, gaps, &mut |object, place| {
                inventory.add_manifest(object, place, namespace)
            });
        }
        inventory.finish();
        Ok(inventory)
    }
}

/// Runs a subcommand, and prints its answer. `cli` is the whole command line's definition, for completions.
pub async fn run(command: Command, config: Config, mut cli: clap::Command) -> ExitCode {
    let (now, mut gaps) = (crate::clock::now(), Gaps::default());
    let (answer, input) = match &command {
        Command::Explain(args) => (explain(args, &config, now, &mut gaps).await, &args.input),
        Command::Plan(args) => (plan(args, &config, now, &mut gaps).await, &args.input),
        Command::Check(input) => (check(input, &config, &mut gaps).await, input),
        Command::Status(args) => (status(args, &config, now, &mut gaps).await, &args.input),
        Command::Completions(args) => {
            let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
            clap_complete::generate(args.shell, &mut cli, name, &mut script);
            return finish(&String::from_utf8_lossy(&script), false, gaps);
        }
    };
    match answer {
        Ok(mut answer) if input.output == Format::Json => {
            answer.json["warnings"] = gaps.warnings.iter().chain(&gaps.errors).map(String::as_str).collect();
            finish(&format!("{:#}\n", answer.json), answer.failed, gaps)
        }
        Ok(answer) => finish(answer.page.as_str(), answer.failed, gaps),
        Err(error) => {
            gaps.errors.push(error);
            finish("", false, gaps)
        }
    }
}

async fn explain(args: &Explain, config: &Config, now: Time, gaps: &mut Gaps) -> Result<Answer, String> {
    let (kind, name) = target::workload(&args.target, args.name.as_deref(), &inventory::widen(&config.settings))?;
    let inventory = args.input.read(config, Need::Workload(kind, name), gaps).await?;
    Ok(explain::answer(&inventory, inventory.find(kind, name, args.input.only())?, now))
}

async fn plan(args: &Plan, config: &Config, now: Time, gaps: &mut Gaps) -> Result<Answer, String> {
    let source = target::source(&args.target, args.name.as_deref())?;
    let inventory = args.input.read(config, Need::Users(&source), gaps).await?;
    Ok(plan::answer(&inventory, &source, args.input.only(), args.input.output == Format::Wide, now))
}

async fn check(input: &Input, config: &Config, gaps: &mut Gaps) -> Result<Answer, String> {
    let inventory = input.read(config, Need::Everything, gaps).await?;
    let is_empty = inventory.workloads.is_empty() && inventory.sources.is_empty() && inventory.others.is_empty();
    if is_empty && !inventory.live && gaps.errors.is_empty() {
        gaps.warnings.push("the input has no Kubernetes objects: did the command that prints it fail?".into());
    }
    Ok(check::answer(&inventory, gaps.errors.is_empty()))
}

async fn status(args: &Status, config: &Config, now: Time, gaps: &mut Gaps) -> Result<Answer, String> {
    let home = args.controller_namespace.as_deref().or(config.namespace.as_deref());
    let search = shards::Search { home, install: config.install_name.as_deref(), namespace: args.input.only() };
    let report = match &args.input.filename[..] {
        [] => search.in_cluster(&Live::connect(config).await?, gaps).await?,
        paths => search.in_files(paths, gaps),
    };
    // Who names the controller's own namespace asks about the controller, not about its neighbours.
    let namespace = args.input.only().filter(|namespace| report.ledgers.keys().all(|(home, _)| home != namespace));
    Ok(status::answer(&report, namespace, now))
}

fn finish(output: &str, failed: bool, mut gaps: Gaps) -> ExitCode {
    let mut stdout = anstream::stdout();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader that has seen enough, such as `head`, is no failure.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => gaps.errors.push(format!("cannot print: {error}")),
        _ => {}
    }
    let mut page = Page::default();
    gaps.warnings.iter().for_each(|warning| page.labelled(text::WARN, "warning", warning));
    gaps.errors.iter().for_each(|error| page.labelled(text::BAD, "error", error));
    anstream::stderr().write_all(page.as_str().as_bytes()).ok();
    ExitCode::from(if gaps.errors.is_empty() { u8::from(failed) } else { UNREADABLE })
}
