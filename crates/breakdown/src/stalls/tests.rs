use super::*;
use crate::input::file_with;

/// Ping-pongs that take 1 µs, 2 µs for each Q of a local link and 5 µs for each of a global one,
/// and a job whose paths take 15 and 5 µs.
fn counters(noise: f64) -> String {
    let mut text =
        "run,path,link,link_type,stall_fraction,messages,delivery_us,run_time_s\n".to_owned();
    for run in 0..40 {
        let [local, global] = [run % 7, run % 9].map(|tenths| f64::from(tenths) / 10.0);
        let time = 1.0 + 2.0 / (1.0 - local) + 5.0 / (1.0 - global);
        let time = time + if run % 2 == 0 { noise } else { -noise };
        text +=
            &format!("p{run},a-b,l1,local,{local},,{time:.6},\np{run},a-b,g1,global,{global},,,\n");
    }
    text + "job,a-b,l1,local,0.5,3000,,60.5\njob,a-b,g1,global,0.5,3000,,60.5\njob,a-c,l2,local,0.5,1000,,\n"
}

fn read(text: &str) -> Result<Estimate, Error> {
    estimate(&[file_with(text)])
}

fn figures(estimate: &Estimate) -> String {
    let ([(_, global), (_, local)], [job]) =
        (&estimate.seconds_by_link_type[..], &estimate.runs[..])
    else {
        panic!("{estimate:?}");
    };
    let times = [estimate.base_seconds, *local, *global, job.delivery_seconds];
    format!("{:.1?} {:?}", times.map(|seconds| seconds * 1e6), job.run_seconds)
}

#[test]
fn the_planted_model_is_found_however_the_file_was_saved() {
    let plain = counters(0.0);
    let european = plain.replace(',', ";").replace('.', ",").replace(";3000;", ";3.000;");
    for text in [
        plain.clone(),
        counters(0.1),
        format!("\u{feff}sep=;\r\nStalls, May;;\r\n\r\n{};;;\r\n", european.replace('\n', "\r\n")),
        plain
            .replace(',', "\t")
            .replace("run_time_s", "Run time [s]")
            .replace("delivery_us", "Delivery time (µs)"),
        plain
            .replace(",0.5,", ", 50 %,")
            .replace(",3000,", ",\"3,000\",")
            .replace("60.5", "60500ms"),
        plain.replace(",,\n", ",NA,\n").replace("job,a-c", "# later\n\nrun,path,link\njob,a-c"),
        plain.replace("job,a-b,g1,global", "J ob,A - b,G1,Glo bal"),
        // Two samples of one link, whose Q are 1.6 and 2.4.
        plain.replace("l2,local,0.5,1000,,", "l2,Local,0.375,1000,,\njob,a-c,l2,local,0.58333,,,"),
    ] {
        let estimate = read(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(figures(&estimate), "[1.0, 2.0, 5.0, 12.5] Some(60.5)", "{text}");
        assert!(estimate.correlation > 0.999 && estimate.caveats.is_empty());
    }
}

#[test]
fn a_mistyped_row_of_a_job_and_a_ping_pong_that_does_not_fit_are_named() {
    let busy = "busy,a-b,l1,local,0.7,3000,,70\nbusy,a-b,g1,global,0.7,3000,,70\n";
    let text = counters(0.0) + busy + "bussy,a-c,l2,local,0.7,1000,,70\n";
    let error = read(&text).unwrap_err().to_string();
    assert!(error.contains("line 87: run \"bussy\" has only this row"), "{error}");
    // A job's runs may well have paths of their own.
    assert_eq!(read(&text.replace("bussy,a-c", "busy,a-d")).unwrap().runs.len(), 2);

    let wrong = counters(0.1).replace("p5,a-b,g1,global,0.5", "p5,a-b,g1,global,0.05");
    let expected = StallCaveat::Outlier { run: "p5".into(), line: 12 };
    assert_eq!(read(&wrong).unwrap().caveats, [expected]);
}

#[test]
fn cycles_are_read_from_several_files_and_a_full_stall_is_clamped() {
    let pings = "run,link,stalled_cycles,total_cycles,delivery_time\n1,x,0,8,3us\n2,x,4,8,5us\n3,x,6,8,9us\n4,x,7,8,17us";
    let job = "Link;Run;Stall (%)\nx;1;100\n";
    let estimate = estimate(&[pings, job].map(file_with)).unwrap();
    assert!((estimate.runs[0].delivery_seconds - 201e-6).abs() < 1e-12);
    let run = || "1".to_owned();
    let expected = [
        StallCaveat::FewPingPongs,
        StallCaveat::Clamped { run: run() },
        StallCaveat::Extrapolated { run: run() },
    ];
    assert_eq!(estimate.caveats, expected);
}

#[test]
fn what_is_unclear_is_refused_with_its_line() {
    let plain = counters(0.0);
    for (from, to, cause) in [
        (",link,", ",port,", "no header with the columns run and link"),
        ("stall_fraction", "stalls", "line 1: no column gives the stalls"),
        ("messages", "Delivery (ms)", "line 1: two columns give delivery_time"),
        ("delivery_us", "delivery", "line 2: \"8\" has no unit"),
        ("delivery_us", "other", "0 ping-pong runs"),
        ("job,a-c,l2,local,0.5", "\n\njob,a-c,l2,local,50", "line 86: the link is stalled 5000%"),
        ("l2,local,0.5", "l2,local,", "line 84: the row does not say"),
        ("l2,local,0.5", "l2,local,-0.5", "line 84: \"-0.5\" is not a number"),
        ("l2,local,0.5", "l2,local,\"0,5\"", "line 84: the ',' in \"0,5\" can be read in two ways"),
        ("1000,,", "1000,,61", "line 84: the run time differs"),
        ("1000,,", "1,000,,60.5", "line 84: the row has more cells"),
        ("1000,,", ",,", "line 82: run \"job\" has no messages, or no count"),
        ("job,a-c", ",a-c", "line 84: the row names no run"),
        ("l2,local", "l2,optical", "line 84: only this run has the links of type \"optical"),
        ("p3,a-b,g1", "p3,a-0b,g1", "line 9: path \"a-0b\" is on no other row"),
        (
            "p3,a-b,g1",
            "p03,a-b,g1",
            "line 8: run \"p3\" has only this row, which would fit run \"p03",
        ),
    ] {
        let error = read(&plain.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let falling = "run,link,stall_percent,delivery_us\n1,x,0,9\n2,x,20,8\n3,x,40,7\n4,x,60,6";
    assert!(read(falling).unwrap_err().to_string().contains("do not rise"));
}
