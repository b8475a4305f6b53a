//! `millstream completions`

use clap::Args;
use clap_complete::Shell;

use crate::Result;
use crate::cli::terminal::print;

#[derive(Args)]
pub struct Completions {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(&self, mut grammar: clap::Command) -> Result {
        let (name, mut script) = (grammar.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut grammar, name, &mut script);
        print(String::from_utf8_lossy(&script)).map(drop)
    }
}
