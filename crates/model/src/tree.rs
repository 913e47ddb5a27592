//! The call paths of a run, shared by all ranks.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::python::Origin;
use crate::{Label, MpiFunction, PathId, RegionId, RegionKind, is_offset_name};

/// A place in the source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file as the compiler was given it.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

impl SourceLine {
    /// `file:line` without the file's folders, which make a sentence long and say little.
    pub fn short(&self) -> String {
        format!("{}:{}", self.file.rsplit('/').next().unwrap_or_default(), self.line)
    }
}

impl std::fmt::Display for SourceLine {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

/// The ids in one tree of the regions and paths of another.
pub struct Renaming {
    /// By the old id of a region, its new one.
    pub regions: Vec<RegionId>,
    /// The same for paths.
    pub paths: Vec<PathId>,
}

/// A name, and all that is known from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Region {
    name: String,
    /// Only where the input has left the name mangled.
    demangled: Option<String>,
    kind: RegionKind,
    mpi_function: Option<MpiFunction>,
    label: Option<Label>,
    is_offset: bool,
    origin: Option<Origin>,
}

impl Region {
    fn new(name: &str, kind: RegionKind, origin: Option<&Origin>) -> Region {
        Region {
            name: name.to_owned(),
            demangled: None,
            kind,
            mpi_function: (kind == RegionKind::Mpi).then(|| MpiFunction::named(name)),
            label: Label::named(name),
            is_offset: is_offset_name(name),
            origin: origin.cloned(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Node {
    parent: Option<PathId>,
    region: RegionId,
    source: Option<SourceLine>,
    is_inlined: bool,
}

/// Interned regions and call paths. A parent's id is always below its children's.
///
/// Loaders fill the tree from several threads, so ids differ from load to load: order by name
/// whatever a user sees. One that was deserialised can be read, but not added to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallTree {
    regions: Vec<Region>,
    #[serde(skip)]
    region_ids: FxHashMap<(String, RegionKind, Option<Origin>), RegionId>,
    nodes: Vec<Node>,
    #[serde(skip)]
    node_ids: FxHashMap<(Option<PathId>, RegionId), PathId>,
}

impl CallTree {
    /// The region with this name and kind, added if it is new.
    pub fn region(&mut self, name: &str, kind: RegionKind) -> RegionId {
        self.region_from(name, kind, None)
    }

    /// The same for a function that may be Python, or be called from it.
    pub fn region_from(
        &mut self,
        name: &str,
        kind: RegionKind,
        origin: Option<&Origin>,
    ) -> RegionId {
        let key = (name.to_owned(), kind, origin.cloned());
        *self.region_ids.entry(key).or_insert_with(|| {
            self.regions.push(Region::new(name, kind, origin));
            RegionId(self.regions.len() as u32 - 1)
        })
    }

    /// The region with the names of another and this kind, added if it is new.
    pub fn region_like(&mut self, other: RegionId, kind: RegionKind) -> RegionId {
        let Region { name, demangled, .. } = self.regions[other.index()].clone();
        let region = self.region(&name, kind);
        self.regions[region.index()].demangled = demangled;
        region
    }

    /// The path that enters `region` from `parent`, or as a root, added if it is new.
    pub fn child(&mut self, parent: Option<PathId>, region: RegionId) -> PathId {
        *self.node_ids.entry((parent, region)).or_insert_with(|| {
            self.nodes.push(Node { parent, region, source: None, is_inlined: false });
            PathId(self.nodes.len() as u32 - 1)
        })
    }

    /// Adds all that another tree has, and gives the ids that it has here.
    pub fn absorb(&mut self, other: &CallTree) -> Renaming {
        let mut regions = Vec::with_capacity(other.regions.len());
        for Region { name, demangled, kind, origin, .. } in &other.regions {
            let region = self.region_from(name, *kind, origin.as_ref());
            demangled.iter().for_each(|function| self.set_demangled(region, function));
            regions.push(region);
        }
        let mut paths: Vec<PathId> = Vec::with_capacity(other.nodes.len());
        for Node { parent, region, source, is_inlined } in &other.nodes {
            let path = self.child(parent.map(|own| paths[own.index()]), regions[region.index()]);
            source.iter().for_each(|source| self.set_source(path, source.clone()));
            self.nodes[path.index()].is_inlined |= is_inlined;
            paths.push(path);
        }
        Renaming { regions, paths }
    }

    /// Notes where a path is in the source: the call site of an MPI call, or a line of a function.
    pub fn set_source(&mut self, path: PathId, source: SourceLine) {
        self.nodes[path.index()].source = Some(source);
    }

    /// Notes that the compiler has inlined a path's last function into its caller.
    pub fn set_inlined(&mut self, path: PathId) {
        self.nodes[path.index()].is_inlined = true;
    }

    /// Gives a region whose name is mangled the one that people know it by.
    pub fn set_demangled(&mut self, region: RegionId, function: &str) {
        self.regions[region.index()].demangled = Some(function.to_owned());
    }

    /// The number of paths; their ids are below it.
    #[inline]
    pub fn path_count(&self) -> usize {
        self.nodes.len()
    }

    /// The path one level up.
    #[inline]
    pub fn parent(&self, path: PathId) -> Option<PathId> {
        self.nodes[path.index()].parent
    }

    /// The last region of a path.
    #[inline]
    pub fn region_of(&self, path: PathId) -> RegionId {
        self.nodes[path.index()].region
    }

    /// The name of a region, for people to read. It is text from the job: escape it for wherever it
    /// is shown.
    pub fn region_name(&self, region: RegionId) -> &str {
        let region = &self.regions[region.index()];
        region.demangled.as_ref().unwrap_or(&region.name)
    }

    /// The name of a path's last region.
    pub fn name(&self, path: PathId) -> &str {
        self.region_name(self.region_of(path))
    }

    /// The same as the input has it, which in a trace may be mangled. Other tools go by this one.
    pub fn original_name(&self, path: PathId) -> &str {
        &self.regions[self.region_of(path).index()].name
    }

    /// The kind of a path's last region.
    #[inline]
    pub fn kind(&self, path: PathId) -> RegionKind {
        self.regions[self.region_of(path).index()].kind
    }

    /// The MPI function of a region, if its kind is [`RegionKind::Mpi`].
    #[inline]
    pub fn region_mpi_function(&self, region: RegionId) -> Option<MpiFunction> {
        self.regions[region.index()].mpi_function
    }

    /// The MPI function that a path ends in.
    #[inline]
    pub fn mpi_function(&self, path: PathId) -> Option<MpiFunction> {
        self.region_mpi_function(self.region_of(path))
    }

    /// The label that a path ends in, where that is not a function.
    #[inline]
    pub fn label(&self, path: PathId) -> Option<Label> {
        self.regions[self.region_of(path).index()].label
    }

    /// Whether a path ends in a kernel or a copy that a GPU ran.
    pub fn is_gpu_work(&self, path: PathId) -> bool {
        self.kind(path) == RegionKind::GpuKernel || self.label(path) == Some(Label::GpuCopy)
    }

    /// Where a path's last function comes from, if it is Python or is called from that.
    pub fn origin(&self, path: PathId) -> Option<&Origin> {
        self.regions[self.region_of(path).index()].origin.as_ref()
    }

    /// Whether a path ends in a Python frame.
    pub fn is_python(&self, path: PathId) -> bool {
        self.origin(path).is_some_and(|origin| origin.is_python)
    }

    /// Whether a path ends in code that is known only by its offset in a binary.
    pub fn is_offset(&self, path: PathId) -> bool {
        self.regions[self.region_of(path).index()].is_offset
    }

    /// Whether a path's last function is inlined into its caller, at any place that was seen.
    pub fn is_inlined(&self, path: PathId) -> bool {
        self.nodes[path.index()].is_inlined
    }

    /// Where the path is in the source, if the input says.
    pub fn source(&self, path: PathId) -> Option<&SourceLine> {
        self.nodes[path.index()].source.as_ref()
    }

    /// The path itself, then each path above it up to the root.
    pub fn ancestry(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |&path| self.parent(path))
    }

    /// The names along a path, from the root down.
    pub fn names(&self, path: PathId) -> Vec<&str> {
        let mut names: Vec<_> = self.ancestry(path).map(|path| self.name(path)).collect();
        names.reverse();
        names
    }
}
