//! Which GPUs a rank's environment names. Numbers count only the GPUs that the rank may open.
//!
//! | Runtime | A number is |
//! |---|---|
//! | CUDA | A card, the fastest first unless `CUDA_DEVICE_ORDER` is `PCI_BUS_ID`. A MIG instance goes by its UUID. |
//! | ROCm | A compute node in `ROCR_VISIBLE_DEVICES`. `HIP_VISIBLE_DEVICES` then counts among those. |
//! | Level Zero | A tile, or a card if `ZE_FLAT_DEVICE_HIERARCHY` is `COMPOSITE`. `1.0` is a card's tile. |

use laggard_model::resources::{GpuFacts, Resources};

use super::GpuVendor;

const HIP_VARIABLE: &str = "HIP_VISIBLE_DEVICES";
/// The values that hide all GPUs. The last is Slurm's.
const NO_GPUS: [&str; 3] = ["", "-1", "NoDevFiles"];

/// What a rank was told of one vendor's GPUs.
pub(super) enum Choice<'a> {
    /// Nothing.
    None,
    These(Vec<&'a GpuFacts>),
    /// Something that cannot be matched with the GPUs.
    Unclear,
}

/// Whether a variable names some GPU for the rank.
pub(super) fn is_told_of_any(rank: &Resources) -> bool {
    let vendors = [GpuVendor::Nvidia, GpuVendor::Amd, GpuVendor::Intel];
    let mut names =
        vendors.map(GpuVendor::visible_devices_variable).into_iter().chain([HIP_VARIABLE]);
    names.any(|name| variable(rank, name).is_some_and(|list| !NO_GPUS.contains(&list)))
}

/// `view` has the GPUs that the rank may open, each vendor's in its runtime's order.
pub(super) fn choice<'a>(rank: &Resources, vendor: GpuVendor, view: &'a [GpuFacts]) -> Choice<'a> {
    let gpus: Vec<&GpuFacts> = view.iter().filter(|gpu| GpuVendor::of(gpu) == vendor).collect();
    let list = variable(rank, vendor.visible_devices_variable());
    let named = match (vendor, list) {
        (GpuVendor::Amd, _) => {
            // HIP heeds CUDA's variable too, but beside NVIDIA's GPUs that is meant for those.
            let is_alone = gpus.len() == view.len() && list.is_none();
            let of_cuda = variable(rank, GpuVendor::Nvidia.visible_devices_variable());
            let of_hip = variable(rank, HIP_VARIABLE).or(of_cuda.filter(|_| is_alone));
            if list.is_none() && of_hip.is_none() {
                return Choice::None;
            }
            list.into_iter().chain(of_hip).try_fold(gpus, |gpus, list| for_rocm(list, &gpus))
        }
        // Level Zero takes an empty mask for none.
        (_, None) | (GpuVendor::Intel, Some("")) => return Choice::None,
        (GpuVendor::Nvidia, Some(list)) => for_cuda(rank, list, &gpus),
        (GpuVendor::Intel, Some(list)) => for_level_zero(rank, list, &gpus),
    };
    named.map_or(Choice::Unclear, Choice::These)
}

fn variable<'a>(rank: &'a Resources, name: &str) -> Option<&'a str> {
    rank.setup.environment.get(name).map(|value| value.trim())
}

/// The GPUs that the items of a list name, in its order. `None` if one of them names nothing.
fn select<'a>(
    list: &str,
    gpus: &[&'a GpuFacts],
    names: impl Fn(&str, usize, &GpuFacts) -> bool,
) -> Option<Vec<&'a GpuFacts>> {
    let mut selected = Vec::new();
    for item in list.split(',').map(str::trim).take_while(|item| !NO_GPUS.contains(item)) {
        let before = selected.len();
        let named = gpus.iter().enumerate().filter(|&(position, gpu)| names(item, position, gpu));
        selected.extend(named.map(|(_, &gpu)| gpu));
        if selected.len() == before {
            return None;
        }
    }
    Some(selected)
}

/// The start of a UUID is enough.
fn is_uuid_of(item: &str, gpu: &GpuFacts) -> bool {
    gpu.uuid.get(..item.len()).is_some_and(|start| start.eq_ignore_ascii_case(item))
}

fn for_cuda<'a>(rank: &Resources, list: &str, gpus: &[&'a GpuFacts]) -> Option<Vec<&'a GpuFacts>> {
    // Which of several models CUDA takes for the fastest is not published.
    let is_in_pci_order = variable(rank, "CUDA_DEVICE_ORDER") == Some("PCI_BUS_ID")
        || gpus.iter().all(|gpu| gpu.name == gpus[0].name);
    let named = select(list, gpus, |item, _, gpu| match item.parse::<u32>() {
        Ok(card) => card == gpu.index && gpu.part.is_none(),
        Err(_) => is_uuid_of(item, gpu),
    })?;
    let has_numbers = list.split(',').any(|item| item.trim().parse::<u32>().is_ok());
    (is_in_pci_order || !has_numbers || named.len() == gpus.len()).then_some(named)
}

fn for_rocm<'a>(list: &str, gpus: &[&'a GpuFacts]) -> Option<Vec<&'a GpuFacts>> {
    select(list, gpus, |item, position, gpu| item.parse() == Ok(position) || is_uuid_of(item, gpu))
}

fn for_level_zero<'a>(
    rank: &Resources,
    list: &str,
    gpus: &[&'a GpuFacts],
) -> Option<Vec<&'a GpuFacts>> {
    let counts_cards = variable(rank, "ZE_FLAT_DEVICE_HIERARCHY") == Some("COMPOSITE");
    select(list, gpus, |item, position, gpu| match item.split_once('.') {
        Some((card, tile)) => {
            card.parse() == Ok(gpu.index) && tile.parse() == Ok(gpu.part.unwrap_or(0))
        }
        None if counts_cards => item.parse() == Ok(gpu.index),
        None => item.parse() == Ok(position),
    })
}
