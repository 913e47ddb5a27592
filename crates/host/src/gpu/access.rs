//! Which GPUs a process may open. A scheduler limits that by the devices' files, for a job or for each
//! of its tasks, while sysfs still shows them all.

use rustix::fs::Access;

use crate::Machine;

/// Each folder of device files, with what their names begin with. The second has MIG's instances.
const DEVICE_FILES: [(&str, &str); 3] =
    [("dev", "nvidia"), ("dev/nvidia-caps", "nvidia-cap"), ("dev/dri", "renderD")];

/// What a process may open, as far as that can be told without a vendor's library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GpuAccess {
    /// No GPU.
    Nothing,
    /// These files. Processes that have the same ones see the same GPUs.
    Files(Vec<String>),
    /// NVIDIA's driver is there without a file for any GPU, so only its library can tell.
    Unknown,
}

impl Machine {
    /// The GPUs that this process may open. It opens none, since that would start them up.
    pub fn gpu_access(&self) -> GpuAccess {
        if self.has_nvidia_driver() && self.numbered("dev", "nvidia").is_empty() {
            return GpuAccess::Unknown;
        }
        let mut files = Vec::new();
        for (folder, prefix) in DEVICE_FILES {
            let numbers = self.numbered(folder, prefix).into_iter();
            let paths = numbers.map(|number| format!("{folder}/{prefix}{number}"));
            files.extend(paths.filter(|path| self.may_open(path)));
        }
        if files.is_empty() { GpuAccess::Nothing } else { GpuAccess::Files(files) }
    }

    /// Whether NVIDIA's library may find a GPU for this process.
    pub(super) fn may_use_nvidia(&self) -> bool {
        let minors = self.numbered("dev", "nvidia");
        let may_open_some = minors.iter().any(|minor| self.may_open(&format!("dev/nvidia{minor}")));
        self.has_nvidia_driver() && (minors.is_empty() || may_open_some)
    }

    pub(super) fn may_render(&self, minor: u32) -> bool {
        self.may_open(&format!("dev/dri/renderD{minor}"))
    }

    /// The kernel asks the control group for this too.
    fn may_open(&self, path: &str) -> bool {
        rustix::fs::access(self.path(path), Access::READ_OK).is_ok()
    }
}

#[test]
fn only_the_files_of_single_gpus_count() {
    use crate::machine::tests::machine;
    assert_eq!(machine(&[("dev/null", "")]).1.gpu_access(), GpuAccess::Nothing);
    assert_eq!(machine(&[("dev/nvidiactl", "")]).1.gpu_access(), GpuAccess::Unknown);
    let (_root, limited) = machine(&[("dev/nvidiactl", ""), ("dev/nvidia2", "")]);
    assert_eq!(limited.gpu_access(), GpuAccess::Files(vec!["dev/nvidia2".into()]));
}
