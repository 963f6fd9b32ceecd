//! Each subcommand's `--help`.

use super::*;

#[test]
fn each_fits_a_screen_and_its_examples_can_be_typed() {
    let command = reloader::cli::command();
    for name in command.get_subcommands().map(|it| it.get_name()) {
        let help = run(&format!("{name} --help"), "").stdout;
        assert!(help.lines().count() <= 24 && help.lines().all(|line| line.len() <= 120), "{help}");
        assert_eq!(run(&format!("help {name}"), "").stdout, help);

        let examples = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{name} has no examples")).1;
        for example in examples.lines() {
            let words = example.split_whitespace().take_while(|word| !matches!(*word, "|" | ">")).map(Into::into);
            assert!(reloader::cli::parse(words, &|_| None).is_ok(), "{example}");
        }
    }
}
