//! `laggard watch --prometheus`, checked by Prometheus's own `promtool`.

use crate::harness::{Mpi, shell};

/// The value of the one sample that has all these words.
fn value(file: &str, words: &[&str]) -> f64 {
    let mut lines = file.lines().filter(|line| words.iter().all(|word| line.contains(word)));
    let line = lines.next().unwrap();
    assert_eq!(lines.next(), None);
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn the_file_follows_a_job_to_its_end() {
    // The job hangs until it has been seen to run.
    let script = r#"out='o"u\t'; "$0" run -o "$out" --no-report -- "$@" >&2 & job=$!
        "$0" watch "$out" --prometheus job.prom --interval 0.2 --wait 60 & watch=$!
        until grep -qs 'kind="deadlock"' job.prom; do sleep 0.1; done; cp job.prom running
        kill $job; wait $job; set -e; wait $watch
        promtool check metrics < running; promtool check metrics < job.prom
        grep -q '^laggard_job_running.* 0$' job.prom; cat running
        echo mine > notes; "$0" watch "$out" --prometheus notes && exit 1; grep -q mine notes"#;
    let job = Mpi::any().job("hangs.c").args("cycle").words();
    let outcome = shell(script, &job.iter().map(String::as_str).collect::<Vec<_>>()).succeeded();
    let file = &outcome.stdout;
    assert_eq!(value(file, &["laggard_job_running{", r#"recording="o\"u\\t""#]), 1.0);
    assert_eq!(value(file, &["laggard_finding_ranks{", "deadlock"]), 2.0);
    let of_rank = |name: &str| value(file, &[name, r#"rank="1""#]);
    let waited = of_rank("laggard_mpi_current_call_seconds{");
    assert!(0.0 < waited && waited <= of_rank("laggard_rank_seconds_total{"));
    assert!(of_rank("laggard_process_resident_bytes{") > 1e6);
    let main = ["laggard_thread_user_seconds_total{", r#"rank="1""#, r#"role="main""#];
    assert!(value(file, &main) < 120.0);
}
