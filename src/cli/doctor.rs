//! `ackline doctor`.

use console::{Color, style};

use super::output::Items;
use super::setup::Setup;
use crate::environment::variable;
use crate::format::text::escape;
use crate::{Admin, Finding, Result, Severity};

const EXAMPLES: &str = "Examples:
  ackline doctor
  ackline doctor --strict --json    # in CI: any warning fails too";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
}

pub(super) async fn run(args: Args, setup: &Setup) -> Result<bool> {
    let mut findings = Admin::connect_lazily(setup.redis.clone())?.doctor().await;
    if variable("KUBERNETES_SERVICE_HOST").is_some() && setup.redis.password_file_ends_in_newline()
    {
        findings.push(Finding::warning(
            "password",
            "The password file ends in a newline. Ackline leaves that out, but KEDA before 2.16 sends it, and then cannot log in or scale.",
            "Write the password with printf or echo -n.",
        ));
    }
    setup.output.show_styled(&Items { items: &findings }, || describe(&findings))?;
    let failing = if args.strict { Severity::Warning } else { Severity::Problem };
    Ok(findings.iter().all(|finding| finding.severity < failing))
}

fn describe(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for Finding { check, severity, message, fix } in findings {
        let colour = match severity {
            Severity::Ok => Color::Green,
            Severity::Warning => Color::Yellow,
            Severity::Problem => Color::Red,
        };
        lines.push(format!(
            "{:<9}{check:<13}{}",
            style(severity.as_str()).fg(colour),
            escape(message, false)
        ));
        lines.extend(fix.iter().map(|fix| format!("{:22}Fix: {}", "", escape(fix, false))));
    }
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    lines.push(format!(
        "\nProblems: {}. Warnings: {}.",
        count(Severity::Problem),
        count(Severity::Warning)
    ));
    lines.join("\n")
}
