//! The MPI libraries whose settings differ.

/// An MPI library, as far as advice on its settings depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MpiLibrary {
    /// Open MPI and its derivatives.
    OpenMpi,
    /// Intel MPI.
    IntelMpi,
    /// MPICH and its other derivatives, such as MVAPICH and Cray MPICH.
    Mpich,
}

impl MpiLibrary {
    /// The one that a [version](crate::Run::mpi_library) names.
    pub fn of_version(version: &str) -> Option<MpiLibrary> {
        const NAMES: [(&str, MpiLibrary); 4] = [
            ("Open MPI", MpiLibrary::OpenMpi),
            ("Intel(R) MPI", MpiLibrary::IntelMpi),
            ("MPICH", MpiLibrary::Mpich),
            ("MVAPICH", MpiLibrary::Mpich),
        ];
        NAMES.iter().find(|(name, _)| version.contains(name)).map(|&(_, library)| library)
    }
}
