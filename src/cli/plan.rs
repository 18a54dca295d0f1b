use super::selection::Selection;
use super::subject::Subject;
use super::{Exit, print, print_wrapped};
use crate::plan::{Plan, Request};
use crate::record::redact;
use crate::report::plan::{Format, render};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also list the steps for tools that the repository does not use
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(args: Args) -> Exit {
    let mut request = Request::from(args.selection);
    let home = super::repo()?;
    home.look_ahead();
    redact::prepare();
    let Subject { repo, loaded, checkout: _in_use } = Subject::open(home, &mut request)?;
    let own = repo.clone();
    redact::add_env_files(move || own.env_files());
    let shown = render(&loaded, &Plan::new(&loaded, repo, request)?, args.format, args.verbose);
    let print = if matches!(args.format, Format::Text) { print_wrapped } else { print };
    print(&redact::mask(&shown))
}
