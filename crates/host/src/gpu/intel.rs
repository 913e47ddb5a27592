//! Intel's GPUs, tile by tile, through the files of the i915 and xe drivers.

use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use super::drm::{Card, MIN_USED_BYTES};
use super::{Gpu, GpuState, GpuUser, number_cards};
use crate::Machine;

/// The most descriptors of one process that are looked at.
const MAX_DESCRIPTORS: usize = 512;

/// One tile of a card. Most cards have just one.
pub(super) struct Tile {
    pub gpu: Gpu,
    card: Card,
    files: TileFiles,
    /// Those of the last reading.
    counters: Option<Counters>,
}

/// Below the card's folder.
struct TileFiles {
    asleep_ms: String,
    clock: String,
    throttled: String,
}

/// The drivers give no load and no power, only counters from whose growth these follow.
#[derive(Clone, Copy)]
struct Counters {
    time: Instant,
    asleep_ms: Option<u64>,
    microjoules: Option<u64>,
}

/// A process's memory on one tile.
pub(super) struct Client {
    bus: String,
    tile: u32,
    user: GpuUser,
}

/// Those that this process may use.
pub(super) fn find(machine: &Machine, cards: &[Card]) -> Vec<Tile> {
    let mut tiles = Vec::new();
    for card in cards {
        if card.gpu.vendor != "intel" || !machine.may_render(card.render_minor) {
            continue;
        }
        let all_files = TileFiles::of(machine, card);
        let is_divided = all_files.len() > 1;
        for (files, number) in all_files.into_iter().zip(0..) {
            let gpu = Gpu { part: is_divided.then_some(number), ..card.gpu.clone() };
            tiles.push(Tile { gpu, card: card.clone(), files, counters: None });
        }
    }
    number_cards(tiles.iter_mut().map(|tile| &mut tile.gpu));
    tiles
}

impl TileFiles {
    /// Of at least one tile.
    fn of(machine: &Machine, card: &Card) -> Vec<TileFiles> {
        let device = format!("{}/device", card.folder);
        let mut files = Vec::new();
        // The xe driver numbers its units through the card. A tile's first computes; its second is for video.
        for tile in machine.numbered(&device, "tile") {
            let units = machine.numbered(&format!("{device}/tile{tile}"), "gt");
            files.extend(units.first().map(|&unit| TileFiles::of_xe(tile, unit)));
        }
        let units = machine.numbered(&format!("{}/gt", card.folder), "gt");
        files.extend(units.into_iter().map(TileFiles::of_i915));
        if files.is_empty() {
            files.push(TileFiles::of_i915(0));
        }
        files
    }

    fn of_xe(tile: u32, unit: u32) -> TileFiles {
        let folder = format!("device/tile{tile}/gt{unit}");
        TileFiles {
            asleep_ms: format!("{folder}/gtidle/idle_residency_ms"),
            clock: format!("{folder}/freq0/act_freq"),
            throttled: format!("{folder}/freq0/throttle/status"),
        }
    }

    fn of_i915(unit: u32) -> TileFiles {
        TileFiles {
            asleep_ms: format!("gt/gt{unit}/rc6_residency_ms"),
            clock: format!("gt/gt{unit}/rps_act_freq_mhz"),
            throttled: format!("gt/gt{unit}/throttle_reason_status"),
        }
    }
}

impl Counters {
    /// The share of the time since `before` in which the tile slept.
    fn asleep_share(self, before: Counters) -> Option<f64> {
        Some(self.asleep_ms?.checked_sub(before.asleep_ms?)? as f64 / self.ms_since(before))
    }

    /// The mean power since `before`.
    fn milliwatts(self, before: Counters) -> Option<f64> {
        Some(self.microjoules?.checked_sub(before.microjoules?)? as f64 / self.ms_since(before))
    }

    fn ms_since(self, before: Counters) -> f64 {
        (self.time - before.time).as_secs_f64() * 1e3
    }
}

impl Tile {
    /// `clients` are those of all tiles, if they were looked for.
    pub fn state(&mut self, machine: &Machine, clients: Option<&[Client]>) -> GpuState {
        let card = &self.card;
        let now = Counters {
            asleep_ms: card.number(machine, &self.files.asleep_ms),
            microjoules: card.sensor(machine, &["energy1_input", "energy2_input"]),
            time: Instant::now(),
        };
        let before = self.counters.replace(now);
        let asleep = before.and_then(|before| now.asleep_share(before));
        GpuState {
            busy: asleep.map(|share| (100.0 - 100.0 * share).round() as u64),
            memory: None,
            clock: card.number(machine, &self.files.clock),
            power: before.and_then(|before| now.milliwatts(before)).map(|power| power as u64),
            temperature: card.temperature(machine),
            throttled: card.number(machine, &self.files.throttled).map(|status| status != 0),
            users: clients.map(|clients| self.users(clients)),
        }
    }

    fn users(&self, clients: &[Client]) -> Vec<GpuUser> {
        let tile = self.gpu.part.unwrap_or(0);
        let own = clients.iter().filter(|client| client.bus == self.gpu.bus && client.tile == tile);
        let mut users: Vec<GpuUser> = own.map(|client| client.user).collect();
        // A process may have a card open several times.
        users.sort_by_key(|user| (user.pid, std::cmp::Reverse(user.bytes)));
        users.dedup_by_key(|user| user.pid);
        users
    }
}

/// What this user's processes hold on any tile. Those of others cannot be seen.
pub(super) fn clients(machine: &Machine) -> Vec<Client> {
    let owner = |path: &str| machine.path(path).metadata().ok().map(|file| file.uid());
    let user = owner("proc/self");
    let mut clients = Vec::new();
    for pid in machine.processes().into_iter().filter(|pid| owner(&format!("proc/{pid}")) == user) {
        let descriptors = machine.process(Some(pid)).descriptors();
        for descriptor in descriptors.into_iter().take(MAX_DESCRIPTORS) {
            let target = machine.path(&format!("proc/{pid}/fd/{descriptor}")).read_link();
            if target.is_ok_and(|target| target.starts_with("/dev/dri"))
                && let Some(text) = machine.read(&format!("proc/{pid}/fdinfo/{descriptor}"))
            {
                clients.extend(text.lines().filter_map(|line| Client::of_line(pid, &text, line)));
            }
        }
    }
    clients
}

impl Client {
    /// From a line such as `drm-total-vram1: 64 MiB`, in a descriptor's `text`.
    fn of_line(pid: u32, text: &str, line: &str) -> Option<Client> {
        let labels = ["drm-total-vram", "drm-total-local"];
        let rest = labels.iter().find_map(|label| line.strip_prefix(label))?;
        let (tile, size) = rest.split_once(':')?;
        let (number, unit) = size.trim().split_once(' ').unwrap_or((size.trim(), ""));
        let shift = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit)? * 10;
        let bytes = number.parse::<u64>().ok()?.checked_mul(1 << shift)?;
        let bus = text.lines().find_map(|line| line.strip_prefix("drm-pdev:"))?.trim().to_owned();
        let client = Client { bus, tile: tile.parse().ok()?, user: GpuUser { pid, bytes } };
        (bytes >= MIN_USED_BYTES).then_some(client)
    }
}

#[cfg(test)]
mod tests {
    use crate::machine::tests::machine;
    use crate::{GpuUser, Gpus};

    /// `asleep` are the files that count each tile's sleep, and `region` is the driver's word for its memory.
    fn check_two_tiles(asleep: [&str; 2], region: &str) {
        let asleep = asleep.map(|file| format!("sys/class/drm/card0/{file}"));
        let memory = format!(
            "drm-pdev:\t0000:3a:00.0\ndrm-total-{region}0:\t8 KiB\ndrm-total-{region}1:\t64 MiB\n"
        );
        let (root, machine) = machine(&[
            ("dev/dri/renderD128", ""),
            ("sys/class/drm/card0/device/vendor", "0x8086\n"),
            ("sys/class/drm/card0/device/uevent", "PCI_SLOT_NAME=0000:3a:00.0\n"),
            ("sys/class/drm/card0/device/drm/renderD128/dev", ""),
            (&asleep[0], "800\n"),
            (&asleep[1], "800\n"),
            ("proc/self/stat", ""),
            ("proc/70/fd/0", ""),
            ("proc/70/fdinfo/5", &memory),
        ]);
        let descriptor = root.path().join("proc/70/fd/5");
        std::os::unix::fs::symlink("/dev/dri/renderD128", descriptor).unwrap();
        let mut gpus = Gpus::find(&machine);
        let parts: Vec<_> = gpus.list().map(|gpu| (gpu.index, gpu.part)).collect();
        assert_eq!(parts, [(0, Some(0)), (0, Some(1))]);
        assert_eq!(gpus.read(&machine, &[0, 1], false)[1].busy, None);

        std::fs::write(root.path().join(&asleep[0]), "900000000\n").unwrap();
        let [first, second] = &gpus.read(&machine, &[0, 1], true)[..] else { panic!() };
        assert_eq!((first.busy, second.busy), (Some(0), Some(100)));
        assert_eq!(first.users, Some(Vec::new()));
        assert_eq!(second.users, Some(vec![GpuUser { pid: 70, bytes: 64 << 20 }]));
    }

    #[test]
    fn each_tile_has_its_own_load_and_users() {
        check_two_tiles(["gt/gt0/rc6_residency_ms", "gt/gt1/rc6_residency_ms"], "local");
        let first = "device/tile0/gt0/gtidle/idle_residency_ms";
        check_two_tiles([first, "device/tile1/gt2/gtidle/idle_residency_ms"], "vram");
    }
}
