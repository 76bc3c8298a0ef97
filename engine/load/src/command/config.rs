//! `config`: the effective settings as a file that reads back, and the plan as comments.

use drumfire::plan::{Machine, Plan};
use drumfire::settings::{Settings, printable};

use crate::error::Error;
use crate::output::{print, toml_value};

/// Checks the settings, and prints them with the plan that they give on this machine.
pub fn print_config(settings: &Settings) -> Result<(), Error> {
    let machine = Machine::detect();
    let plan = Plan::new(&settings.engine, &machine).map_err(|error| settings.blame(error))?;
    drumfire::hosting::check_admin(settings)?;
    let mut lines = vec!["# drumfire's effective settings. `--config` reads this file.".into()];
    lines.extend(settings_lines(settings));
    lines.extend(plan_lines(&plan, &machine));
    print(lines.join("\n"))
}

fn settings_lines(settings: &Settings) -> Vec<String> {
    let mut lines = Vec::new();
    for (section, entries) in settings.sections() {
        lines.push(format!("\n[{section}]"));
        for entry in entries {
            let origin =
                settings.origin(entry.key).map(|origin| format!("  # from {}", printable(origin)));
            let (name, origin) = (&entry.key[section.len() + 1..], origin.unwrap_or_default());
            lines.push(format!("# {}\n{name} = {}{origin}", entry.about, toml_value(&entry.value)));
        }
    }
    lines
}

fn plan_lines(plan: &Plan, machine: &Machine) -> Vec<String> {
    let quota = machine.quota.map_or("no quota".into(), |cpus| format!("a quota of {cpus} CPUs"));
    let shared = if machine.shared { ", probably shared" } else { "" };
    let idle = if plan.spin { "spin" } else { "block" };
    let mut lines = vec![
        format!(
            "\n# Machine: CPUs {:?} on {} cores{shared}, {quota}.",
            machine.cpus(),
            machine.cores.len()
        ),
        format!("# Plan (idle threads {idle}):"),
        format!("#   {:<14}{:<6}stages", "thread", "CPU"),
    ];
    lines.extend(plan.threads.iter().map(|thread| {
        let cpu = thread.cpu.map_or("any".into(), |cpu| cpu.to_string());
        let stages: Vec<_> = thread.roles.iter().map(|role| role.name()).collect();
        format!("#   {:<14}{cpu:<6}{}", thread.name, stages.join(", "))
    }));
    lines
}
