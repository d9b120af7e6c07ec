//! The list of verbs in `--help`, in groups.

use clap::Command;

const GROUPS: [(&str, &str); 6] = [
    ("Every day", "setup status top needs report explain limit"),
    (
        "Tell sessions what to do",
        "answer send broadcast goal sequence cancel pause resume stop revive",
    ),
    ("Spend and history", "cost quota log"),
    ("Alerts", "phone away back escalate"),
    ("Larger fleets", "hub brain fleet hooks"),
    ("Install and check", "doctor service plugin policy run watchdog hook completions man"),
];

/// clap has one heading for all verbs, so each group is laid out as a command of its own.
pub fn grouped(command: Command) -> Command {
    let list = |(heading, verbs): (&'static str, &'static str)| {
        let verbs = verbs.split(' ').filter_map(|it| command.find_subcommand(it)).cloned();
        let group = Command::default()
            .name("fleet-atc")
            .disable_help_flag(true)
            .disable_help_subcommand(true);
        let group = group.subcommand_help_heading(heading).help_template("{all-args}");
        format!(
            "{}\n",
            group
                .subcommands(verbs.zip(0..).map(|(it, place)| it.display_order(place)))
                .render_help()
                .ansi()
        )
    };
    let lists: String = GROUPS.into_iter().map(list).collect();
    let options = command.get_styles().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{lists}{options}Options:{options:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use itertools::Itertools;

    use super::*;

    #[test]
    fn every_verb_is_in_one_group_and_the_everyday_ones_come_first() {
        let command = crate::cli::Cli::command();
        let verbs =
            command.get_subcommands().map(|it| it.get_name().to_owned()).sorted().collect_vec();
        assert_eq!(GROUPS.iter().flat_map(|it| it.1.split(' ')).sorted().collect_vec(), verbs);
        let help = grouped(command).render_help().to_string();
        let place = |words| help.find(words).expect(words);
        assert!(
            place("Every day:\n  setup") < place("\n  report")
                && place("\n  report") < place("\n  hub")
        );
    }
}
