use schemars::generate::SchemaSettings;

use super::{Exit, print};
use crate::{flaky, pipeline, record};

#[derive(clap::Args)]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// A pipeline, for completion in editors
    Pipeline,
    /// A run's record
    Run,
    /// The flaky registry
    Flaky,
}

pub fn of_pipelines() -> String {
    format!("{:#}\n", pipeline::schema())
}

pub fn run(args: Args) -> Exit {
    let settings = SchemaSettings::draft07();
    let schema = match args.file {
        File::Pipeline => return print(&of_pipelines()),
        File::Run => settings.for_serialize().into_generator().into_root_schema_for::<record::Run>(),
        File::Flaky => settings.into_generator().into_root_schema_for::<flaky::Contents>(),
    };
    print(&format!("{:#}\n", schema.as_value()))
}
