//! `laggard jobs`, on the kept recordings.

use serde_json::Value;

use crate::harness::{Outcome, repository, shell};
use crate::report::{Report, number};

/// Runs a script beside `site`, which holds recordings as a site would have them.
fn beside_site(script: &str) -> Outcome {
    let script = format!(
        r#"set -e; mkdir -p site/a/deep site/b/by-node/n0 site/b/by-node/n1 site/broken
        cp -r "$1/v1/delay" site/a/deep/first; cp -r "$1/v1/delay" site/a/second
        cp -r "$1/v1/deadlock" "$1/v1/no-mpi" site/b; tar -C "$1/v2" -czf site/lock.tar.gz lock
        cp "$1"/v2/python/rank-0* "$1/v2/python/names.json" site/b/by-node/n0
        cp "$1"/v2/python/rank-1* site/b/by-node/n1
        echo nonsense > site/broken/rank-0.laggard; ln -s .. site/a/loop; echo notes > site/notes.txt
        {script}"#
    );
    shell(&script, &[repository("tests/data/recordings").to_str().unwrap()]).succeeded()
}

fn document(outcome: &Outcome) -> Report {
    Report(serde_json::from_str(&outcome.stdout).unwrap())
}

fn lost(row: &Value) -> f64 {
    number(&row["lost_core_seconds"])
}

#[test]
fn jobs_are_ranked_and_summed_and_an_unreadable_one_says_why() {
    let outcome = beside_site("$0 jobs site site/a/second --json");
    let document = document(&outcome);
    let rows: Vec<&Value> = document.rows("jobs").collect();
    let (broken, jobs) = rows.split_last().unwrap();
    assert!(broken["path"] == "site/broken" && broken["lost_core_seconds"].is_null());
    assert!(broken["error"].as_str().unwrap().contains("rank-0.laggard"));
    assert!(jobs.len() == 6 && jobs.is_sorted_by(|a, b| lost(a) >= lost(b)));

    for job in jobs {
        let report = Report::of(&outcome.folder.path().join(job["path"].as_str().unwrap()), &[]);
        let losses = report.rows("findings").map(|finding| number(&finding["seconds"]));
        assert!((lost(job) - losses.sum::<f64>()).abs() < 1e-9, "{job}");
        assert_eq!(job["finding"]["kind"], report.0["findings"][0]["kind"]);
        assert_eq!(job["ranks"], report.0["run"]["ranks"]);
    }
    let by_node = jobs.iter().find(|job| job["path"] == "site/b/by-node").unwrap();
    assert_eq!(by_node["complete"], true);

    let total: f64 = jobs.iter().map(|job| lost(job)).sum();
    for table in ["programs", "causes"] {
        assert!(total > 0.0 && (document.rows(table).map(lost).sum::<f64>() - total).abs() < 1e-9);
    }
    assert!(document.rows("programs").any(|program| program["jobs"] == 2));
}

#[test]
fn a_summary_is_used_until_its_recording_changes() {
    let script = r#"$0 jobs site --json > first; $0 jobs site --json | cmp - first
        sed -i 's/"program":"[^"]*"/"program":"from-summary"/' site/a/*/laggard-summary.json \
            site/a/deep/*/laggard-summary.json site/b/deadlock/laggard-summary.json
        truncate -s -100 site/a/second/rank-1.laggard; truncate -s 20 site/b/deadlock/laggard-summary.json
        $0 jobs site --json"#;
    let document = document(&beside_site(script));
    let saved = document.rows("jobs").filter(|job| job["program"] == "from-summary");
    assert_eq!(saved.map(|job| &job["path"]).collect::<Vec<_>>(), ["site/a/deep/first"]);
}

#[test]
fn names_stay_text_in_the_table_and_the_csv() {
    let script = r#"name=$(printf '=1+1,"\033[2J'); mv site/a/second "./$name"
        $0 jobs "$name" site/b > text; $0 jobs site --csv --by cause > causes; $0 jobs "$name" gone --csv"#;
    let outcome = beside_site(script);
    let mut sheet = csv::Reader::from_reader(outcome.stdout.as_bytes());
    let rows: Vec<_> = sheet.records().map(Result::unwrap).collect();
    assert_eq!(&rows[0][0], r#"'=1+1,"\u{1b}[2J"#);
    assert!(rows[1].iter().next_back().unwrap().contains("gone does not exist"));
    let read = |name| std::fs::read_to_string(outcome.folder.path().join(name)).unwrap();
    assert!(read("text").starts_with("4 jobs took ") && !read("text").contains('\u{1b}'));
    assert!(read("causes").contains("\ndelay,"));
}

#[test]
fn each_job_of_a_script_has_a_row() {
    let script = r#"for rank in 0 1; do cp "$1/v2/lock/rank-$rank.laggard" site/a/second/rank-$rank.2.laggard; done
        $0 jobs site/a/second --json"#;
    let document = document(&beside_site(script));
    let jobs: Vec<&Value> = document.rows("jobs").collect();
    assert!(jobs.len() == 2 && jobs[0]["job"] != jobs[1]["job"]);
    assert_ne!(jobs[0]["program"], jobs[1]["program"]);
}
