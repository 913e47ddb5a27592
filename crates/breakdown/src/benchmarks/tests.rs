use super::*;
use crate::input::file_with;

const LATENCY: &str = "# OSU MPI Latency Test v5.8\n# Size          Latency (us)\n\
    0    2.00\n1    2.10\n2    2.20\n262144    30.00\n1048576    108.64\n";
const BANDWIDTH: &str = "# OSU MPI Bandwidth Test v5.8\n# Size      Bandwidth (MB/s)\n\
    8    40.00\n65536    12000.00\n131072    11900.00\n";
const ALLREDUCE: &str =
    "# OSU MPI Allreduce Latency Test v5.8\n# Size       Avg Latency(us)\n4    9.00\n8    9.10\n";
const IMB: &str = "# Benchmarking Sendrecv\n\
    #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec] Mbytes/sec\n0 1000 7.00 7.00 7.00 0.00\n\
    # Benchmarking PingPong \n# #processes = 2\n#---\n\
    #bytes #repetitions t[usec] Mbytes/sec defects\n0 1000 2.00 0.00 0.00\n\
    262144 160 30.00 8738.13 0.00\n1048576 40 108.64 9651.84 0.00\n2097152 time-out.; Time limit\n";

fn network(texts: &[&str]) -> Result<Network, Error> {
    read_benchmarks(&texts.iter().map(file_with).collect::<Vec<_>>())
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 1e-3, "{value} is not {expected}");
}

#[test]
fn a_table_is_read_however_it_was_saved() {
    let newer = LATENCY.replace(
        "# Size          Latency (us)",
        "# Datatype: MPI_CHAR.\n# Size Avg Latency(us) P99 Tail Lat(us) Validation",
    );
    for text in [
        LATENCY.to_owned(),
        IMB.to_owned(),
        LATENCY.trim_end().to_owned(),
        format!("\u{feff}{}", LATENCY.replace('\n', "\r\n")),
        format!("Job 7 on 2 nodes\n128 2\n{LATENCY}\n2 total processes\n64 1\nreal 0m1.2s\n"),
        format!("{ALLREDUCE}{LATENCY}{ALLREDUCE}{LATENCY}"),
        LATENCY.replace("2    2.20\n", "[n1:77] UCX WARN 3 things\n2\t2,20\n\n"),
        LATENCY.replace("          ", ";").replace("    ", ";"),
        LATENCY.replace("# OSU MPI Latency Test v5.8\n", ""),
        format!("{LATENCY}2097152    2"),
        each_line(&newer, |line| {
            format!("{line}{}", if line.contains('#') { "" } else { " 500.00 Pass" })
        }),
        each_line(LATENCY, |line| format!(" 0: {line}")),
        each_line(IMB, |line| format!("\x1b[1;32m{}\x1b[0m", line.replace(' ', "\u{a0}"))),
        each_line(LATENCY, |line| format!("[1,0]<stdout>:{line}")),
        each_line(IMB, |line| format!("2024-05-01 12:00:07 [0] {line}")),
    ] {
        let network = network(&[&text]).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_near(network.latency, 2e-6);
        assert_near(network.bytes_per_second.unwrap(), 1e10);
        assert_near(network.seconds(2 << 20), 213.5e-6);
    }
}

#[test]
fn a_stream_gives_bandwidth_and_gap() {
    for texts in [&[BANDWIDTH, LATENCY][..], &[&format!("{LATENCY}{BANDWIDTH}")]] {
        let network = network(texts).unwrap();
        let titles = vec!["OSU MPI Latency".into(), "OSU MPI Bandwidth".into()];
        assert_eq!(network.source, NetworkSource::Benchmarks { titles });
        assert_near(network.bytes_per_second.unwrap(), 12e9);
        assert_near(network.gap.unwrap(), 200e-9);
        assert_eq!(network.caveats, []);
    }
    let alone = read_benchmarks_with_latency(&[file_with(BANDWIDTH)], 5e-6).unwrap();
    assert_near(alone.seconds(12_000), 6e-6);
    assert_eq!(alone.caveats[0], NetworkCaveat::NoLatency);
}

#[test]
fn what_is_unclear_is_refused_with_its_line() {
    let slower = LATENCY.replace(" 2.", " 9.");
    for (text, cause) in [
        ("", "no table"),
        (ALLREDUCE, "line 2: the table of OSU MPI Allreduce Latency does not"),
        (&LATENCY.replace("MPI", "MPI_Put"), "line 2: the table of OSU MPI_Put Latency does not"),
        (BANDWIDTH, "line 2: the table of OSU MPI Bandwidth gives no latency"),
        (&LATENCY[..57], "has no rows"),
        (&LATENCY.replace("(us)", "(ticks)"), "line 2: \"# Size"),
        (&LATENCY.replace("2.10", "nan"), "line 4: the row"),
        (&LATENCY.replace("2.10", "2,100"), "line 4: the row"),
        (&LATENCY.replace("30.00", "-30.00"), "line 6: the row"),
        (&LATENCY.replace("2    2.20", "1    2.20"), "line 5: size 1 follows size 1"),
        (&format!("{LATENCY}{slower}"), "line 9: this table's figures are 4.18 times"),
    ] {
        let error = network(&[text]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_output_of_real_machines_is_read() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference/benchmarks");
    if !folder.is_dir() {
        return eprintln!("skipped: there is no {}", folder.display());
    }
    for (names, latency, rate) in [
        (&["archer2-imb-pingpong-intranode"][..], 0.86e-6, 39.12e9),
        (&["csd3-ib-osu_latency"], 0.98e-6, 12.33e9),
        (&["csd3-ib-osu_bw", "csd3-ib-osu_mbw_mr-16", "csd3-ib-osu_latency"], 0.98e-6, 12.32e9),
        (&["csd3-ib-osu_mbw_mr-16", "archer2-slingshot-imb-pingpong-internode"], 2.68e-6, 12.345e9),
    ] {
        let paths: Vec<_> = names.iter().map(|name| folder.join(format!("{name}.txt"))).collect();
        let network = read_benchmarks(&paths).unwrap();
        assert_near(network.latency, latency);
        assert_near(network.bytes_per_second.unwrap(), rate);
    }
}
