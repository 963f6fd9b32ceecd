//! Finds the manifests in a folder, and counts the files that it passes over.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::kustomize;
use crate::commands::error::Error;
use crate::commands::text::count;

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

/// How many files of folders were not read, for each cause.
#[derive(Default)]
pub struct PassedOver {
    templates: usize,
    excluded: usize,
    /// Files that hold no Kubernetes object.
    pub foreign: usize,
}

impl PassedOver {
    pub fn note(&self) -> Option<String> {
        let causes = [
            (self.templates, "among the templates of a Helm chart (pipe in `helm template`)"),
            (self.foreign, "with no Kubernetes object"),
            (self.excluded, "under --exclude"),
        ];
        let causes = causes.iter().filter(|(files, _)| *files > 0);
        let parts: Vec<String> = causes.map(|(files, cause)| format!("{} {cause}", count(*files, "file"))).collect();
        (!parts.is_empty()).then(|| format!("passed over {}", parts.join(", ")))
    }
}

/// Why a folder and all that is in it is not read.
#[derive(Clone, Copy)]
enum Skip {
    Templates,
    Excluded,
}

/// One folder's walk.
struct Walk<'a> {
    root: &'a Path,
    exclude: &'a [Pattern],
    passed_over: &'a mut PassedOver,
    errors: &'a mut Vec<Error>,
    /// Ends loops of links.
    visited: BTreeSet<PathBuf>,
    files: Vec<PathBuf>,
    is_empty: bool,
}

/// The files to read, at any depth. Hidden entries do not count: `.git`, `.github`, an editor's backups.
pub fn files(root: &Path, exclude: &[Pattern], passed_over: &mut PassedOver, errors: &mut Vec<Error>) -> Vec<PathBuf> {
    let mut walk =
        Walk { root, exclude, passed_over, errors, visited: BTreeSet::new(), files: Vec::new(), is_empty: true };
    walk.folder(root, None);
    if walk.is_empty {
        walk.errors.push(Error::EmptyFolder(root.display().to_string()));
    }
    walk.files
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, skip: Option<Skip>) {
        let real = fs::canonicalize(folder).unwrap_or_else(|_| folder.into());
        let is_templates = real.ends_with("templates") && real.with_file_name("Chart.yaml").is_file();
        let skip = skip.or(is_templates.then_some(Skip::Templates));
        if !self.visited.insert(real) {
            return;
        }
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let entries: BTreeSet<PathBuf> = match entries {
            Ok(entries) => entries,
            Err(_) if skip.is_some() => return,
            Err(cause) => return self.errors.push(Error::File { path: folder.display().to_string(), cause }),
        };
        for path in entries {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            if name.starts_with('.') {
                continue;
            }
            let skip = if self.excludes(&path) { Some(Skip::Excluded) } else { skip };
            let is_manifest = ENDINGS.iter().any(|ending| name.ends_with(ending)) || kustomize::has_its_name(&path);
            if path.is_dir() {
                self.folder(&path, skip);
            } else if path.is_file() && is_manifest {
                self.file(path, skip);
            }
        }
    }

    fn file(&mut self, path: PathBuf, skip: Option<Skip>) {
        self.is_empty = false;
        match skip {
            Some(Skip::Templates) => self.passed_over.templates += 1,
            Some(Skip::Excluded) => self.passed_over.excluded += 1,
            None => self.files.push(path),
        }
    }

    /// A pattern is tried on the entry's name, on its path in the folder, and on its path as it would be printed.
    fn excludes(&self, path: &Path) -> bool {
        let name = Path::new(path.file_name().unwrap_or_default());
        let forms = [name, path, path.strip_prefix(self.root).unwrap_or(path)];
        self.exclude.iter().any(|pattern| forms.iter().any(|form| pattern.matches_path(form)))
    }
}
