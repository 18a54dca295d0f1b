//! Puts the imported CI, and the services that its jobs may use, beneath the team's files.

use serde::de::DeserializeOwned;

use super::{Importer, Loader};
use crate::pipeline::loaded::{Import, ImportSource};
use crate::pipeline::lookup::{self, Origin};
use crate::pipeline::tree::{self, Table};
use crate::pipeline::{Diagnostic, Pipeline, desugar};

/// The tables that an import fills.
const TABLES: [&str; 3] = ["jobs", "hooks", "import"];

pub(super) fn imported_tables(file: &Table) -> Table {
    let mut tables = Table::new();
    for name in TABLES {
        if let Some((key, node)) = file.get_key_value(name) {
            tables.insert(key.clone(), node.clone());
        }
    }
    tables
}

fn names_in(file: &Table, table: &str) -> Vec<String> {
    let entries = file.get(table).and_then(|node| node.get_ref().as_table());
    entries.into_iter().flat_map(Table::keys).map(|name| name.get_ref().to_string()).collect()
}

impl Loader<'_> {
    /// Adds the imported jobs and hooks to the pipeline, and gives the file that they came from.
    pub(super) fn import(
        &mut self,
        pipeline: &mut Pipeline,
        importer: Option<Importer>,
        import: &mut Import,
    ) -> Result<Option<(Origin, Table)>, Diagnostic> {
        if pipeline.declared.from.is_empty() {
            return Ok(None);
        }
        let (origin, file) = match (lookup::saved_import(&self.library.root), importer) {
            (Some(origin), _) => {
                import.source = ImportSource::Saved;
                let file = self.parse(&origin, None)?;
                (origin, file)
            }
            (None, Some(importer)) => {
                let Some(text) = importer(pipeline) else { return Ok(None) };
                import.source = ImportSource::Automatic;
                (Origin::Imported, self.parse_text(&Origin::Imported, text)?)
            }
            (None, None) => {
                import.source = ImportSource::NotAsked;
                return Ok(None);
            }
        };
        self.refuse_other_keys(&file)?;
        import.jobs = names_in(&file, "jobs").into_iter().collect();
        import.hooks = names_in(&file, "hooks").into_iter().collect();

        // The files are merged again, so that `extend-steps` adds to the steps of an imported job.
        let mut tables = imported_tables(&file);
        for mut later in std::mem::take(&mut self.over_import) {
            desugar::extensions(&mut later, &[&tables])
                .map_err(|mistake| self.fault(mistake.message, Some(mistake.place)))?;
            tree::merge(&mut tables, later);
        }
        for (key, node) in tables {
            self.merged.insert(key, node);
        }
        pipeline.jobs = self.read_table("jobs")?;
        pipeline.hooks = self.read_table("hooks")?;
        if file.contains_key("import") {
            pipeline.import = self.read_table("import")?;
        }
        Ok(Some((origin, file)))
    }

    fn refuse_other_keys(&self, file: &Table) -> Result<(), Diagnostic> {
        for key in file.keys() {
            let name = key.get_ref().as_ref();
            if !TABLES.contains(&name) && !["version", "description"].contains(&name) {
                let help = "it holds `jobs`, `hooks` and `import`; write the rest in .gate/stack.toml";
                let message = format!("`{name}` has no place in the imported CI");
                return Err(self.fault(message, Some(key.span())).help(help.to_owned()));
            }
        }
        Ok(())
    }

    /// Gives a pipeline with jobs gate's own `[services]`.
    pub(super) fn add_services(&mut self, pipeline: &mut Pipeline) -> Result<(), Diagnostic> {
        if pipeline.jobs.is_empty() && pipeline.services.is_empty() {
            return Ok(());
        }
        let mut tables = Table::new();
        for preset in lookup::presets_in("services") {
            tree::merge(&mut tables, self.parse(&preset, None)?);
        }
        if let Some((key, own)) = self.merged.get_key_value("services") {
            tree::merge(&mut tables, [(key.clone(), own.clone())].into_iter().collect());
        }
        for (key, node) in tables {
            self.merged.insert(key, node);
        }
        pipeline.services = self.read_table("services")?;
        Ok(())
    }

    fn read_table<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, Diagnostic> {
        let Some(node) = self.merged.get(name) else { return Ok(T::default()) };
        T::deserialize(toml::de::ValueDeserializer::from(node.clone())).map_err(|error| self.misread(&error))
    }
}
