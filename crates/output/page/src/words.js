// Figures and terms as people read them.

/** In the order of the data's digits and rows. Each is also a colour's name. */
export const STATES = ["computing", "gpu", "off_cpu", "mpi", "waiting", "stuck", "unrecorded"];
export const WAITING = STATES.indexOf("waiting");

/** @type {Record<string, [label: string, meaning: string]>} */
const TERMS = {
  computing: ["Computing", "On a CPU, outside MPI"],
  gpu: ["On the GPU", "A thread waits for the GPU, or a stream runs a kernel or a copy"],
  off_cpu: ["I/O, sleep or no CPU", "Reading, writing, sleeping, blocked or preempted"],
  mpi: ["Other MPI time", "In MPI, and not known to be waiting for anyone"],
  waiting: ["Waiting for others", "Waiting for a rank or thread that is late; on a GPU stream, no work"],
  stuck: ["Never returned", "In the MPI call that the rank was in when the input ends"],
  unrecorded: ["Not recorded", "Measurement was off, or kept only totals"],
  delay_cost: ["Delay cost", "Waiting, booked where it was caused"],
  unexplained: ["Unexplained waiting", "Waiting of all ranks that no call path on any rank accounts for"],
  critical_path: ["Critical path", "The work that sets the length of the run"],
  late_sender: ["Late sender", "A receive waited for the send to start"],
  late_receiver: ["Late receiver", "A send waited for the receive to be posted"],
  wait_at_barrier: ["Barrier", "Waiting for the last rank to reach MPI_Barrier"],
  wait_at_nxn: ["All-to-all", "Waiting for the last rank to reach MPI_Allreduce or the like"],
  late_broadcast: ["Late broadcast", "Waiting for the root of a broadcast or scatter"],
  early_reduce: ["Early reduce", "The root waited for the last contribution"],
  early_scan: ["Early scan", "Waiting for a lower rank in a scan"],
  wait_at_finalize: ["Finalize", "Waiting for the last rank to reach MPI_Finalize"],
  wait_at_neighbourhood: ["Neighbourhood", "Waiting for a neighbour to reach a collective"],
  wait_at_management: ["Management", "Waiting while a communicator or window is made or freed"],
  wait_at_fence: ["Fence", "Waiting for another rank to reach MPI_Win_fence"],
  wait_at_file_io: ["Collective I/O", "Waiting for another rank to reach collective I/O"],
  late_post: ["Late post", "One-sided access waited for MPI_Win_post"],
  early_wait: ["Early wait", "MPI_Win_wait waited for MPI_Win_complete"],
  no_progress: ["No progress", "A transfer stood still until the other side next called MPI"],
  window_lock: ["Window lock", "Waiting for a window lock that another rank held"],
  wait_at_omp_barrier: ["OpenMP barrier", "Waiting for the last thread to reach a barrier"],
  wait_at_omp_lock: ["OpenMP lock", "Waiting for another thread to give back a lock or leave a critical section"],
  idle_thread: ["Idle thread", "An OpenMP worker had no parallel region to work on"],
};

/** @param {string} code A state or a measure. */
export function term(code) {
  const [label, meaning] = TERMS[code] ?? [code.replaceAll("_", " "), ""];
  return { label, meaning };
}

/**
 * @param {number} value
 * @param {[number, string][]} units From the largest down.
 */
function scaled(value, units) {
  const [size, name] = units.find(([size]) => value >= size * 0.9995) ?? units[units.length - 1];
  const figure = value / size;
  const isLeast = size === units[units.length - 1][0];
  return `${figure.toFixed(isLeast ? 0 : Number(figure < 99.95) + Number(figure < 9.995))} ${name}`;
}

/** @type {[number, string][]} */
const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

/** @param {number} time */
export function nanos(time) {
  return time < 0.5 ? "0 s" : scaled(time, TIME_UNITS);
}

/** @param {number} time */
export function seconds(time) {
  return nanos(time * 1e9);
}

/**
 * A moment, with the digits that tell it from one a step later.
 * @param {number} time In nanoseconds.
 * @param {number} step
 * @param {number} latest The moment that chooses the unit.
 */
export function moment(time, step, latest = time) {
  const [size, name] = TIME_UNITS.find(([size]) => latest >= size) ?? TIME_UNITS[0];
  const digits = Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
  return `${(time / size).toFixed(Math.max(0, digits))} ${name}`;
}

/** @param {number} size */
export function bytes(size) {
  return scaled(size, [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]]);
}

/** @param {number} fraction */
export function share(fraction) {
  const percent = 100 * (fraction || 0);
  return `${percent.toFixed(Number(percent >= 0.05 && percent < 9.95))}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} source Its folders make a line long and say little. */
export function fileName(source) {
  return source.slice(source.lastIndexOf("/") + 1);
}

/** @param {number} least The first of 1, 2, 5, 10, 20… that is no less is returned. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
